libdaemon_a_SOURCES += \
	daemon/main/config_file.c daemon/main/config_file.h \
	daemon/main/config_hostlist.c daemon/main/config_hostlist.h \
	daemon/main/config_key.c daemon/main/config_key.h \
	daemon/main/config_limits.c daemon/main/config_limits.h \
	daemon/main/config_nodes.c daemon/main/config_nodes.h \
	daemon/main/config_schema.c daemon/main/config_schema.h \
	daemon/main/config_text.c daemon/main/config_text.h \
	daemon/main/config_tree.c daemon/main/config_tree.h \
	daemon/main/config_value.c daemon/main/config_value.h
