noinst_PROGRAMS += client-lib/examples/client client-lib/examples/server
client_lib_examples_client_SOURCES = client-lib/examples/client.c
client_lib_examples_client_LDADD = libringpost.la
client_lib_examples_server_SOURCES = client-lib/examples/server.c
client_lib_examples_server_LDADD = libringpost.la

noinst_PROGRAMS += client-lib/examples/prices
client_lib_examples_prices_SOURCES = client-lib/examples/prices.c
client_lib_examples_prices_LDADD = libringpost.la

noinst_PROGRAMS += client-lib/examples/store
client_lib_examples_store_SOURCES = client-lib/examples/store.c
client_lib_examples_store_LDADD = libringpost.la
