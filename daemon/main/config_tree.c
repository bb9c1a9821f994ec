#include "main/config_tree.h"

#include <assert.h>
#include <ctype.h>
#include <stdlib.h>
#include <strings.h>
#include <yaml.h>

#include "main/config_text.h"

struct level {
	bool is_list;
	struct config_node **tail;
	struct config_node *keyed; /* has its key, and awaits its value */
};

struct builder {
	struct config_reader *reader;
	struct config_node *root;
	struct level levels[CONFIG_MAX_DEPTH];
	size_t depth;
};

static size_t line_of(const yaml_event_t *event)
{
	return event->start_mark.line + 1;
}

static char *scalar_copy(struct config_reader *reader, const yaml_event_t *event)
{
	const unsigned char *value = event->data.scalar.value;
	size_t length = event->data.scalar.length;
	char *copy;

	for (size_t i = 0; i < length; i++)
		if (iscntrl(value[i]))
			config_fail(
				reader, line_of(event),
				"this text holds a line break or a control character; remove it");
	copy = config_allocate(reader, length + 1, 1);
	if (copy)
		memcpy(copy, value, length);
	return copy;
}

static bool scalar_is_empty(const yaml_event_t *event)
{
	const char *value = (const char *)event->data.scalar.value;

	return event->data.scalar.length == 0 ||
	       (event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
		(strcmp(value, "~") == 0 || strcasecmp(value, "null") == 0));
}

static struct config_node *level_append(struct config_reader *reader, struct level *level,
					size_t line)
{
	struct config_node *node = config_allocate(reader, 1, sizeof(*node));

	if (node) {
		node->line = line;
		*level->tail = node;
		level->tail = &node->next;
	}
	return node;
}

static void take_key(struct config_reader *reader, struct level *level, const yaml_event_t *event)
{
	if (event->type != YAML_SCALAR_EVENT) {
		config_fail(
			reader, line_of(event),
			"a key must be plain text; put it in quotes if it starts with a bracket");
		return;
	}
	level->keyed = level_append(reader, level, line_of(event));
	if (level->keyed)
		level->keyed->key = scalar_copy(reader, event);
}

static void take_value(struct builder *builder, struct config_node *node, const yaml_event_t *event)
{
	if (event->type == YAML_SCALAR_EVENT) {
		if (scalar_is_empty(event))
			return;
		node->kind = CONFIG_SCALAR;
		node->text = scalar_copy(builder->reader, event);
	} else if (builder->depth == CONFIG_MAX_DEPTH) {
		config_fail(builder->reader, line_of(event),
			    "this is nested more than %d levels deep, which no setting needs",
			    CONFIG_MAX_DEPTH);
	} else {
		node->kind = event->type == YAML_MAPPING_START_EVENT ? CONFIG_MAPPING : CONFIG_LIST;
		builder->levels[builder->depth++] =
			(struct level){ .is_list = node->kind == CONFIG_LIST,
					.tail = &node->children };
	}
}

static void take_top(struct builder *builder, const yaml_event_t *event)
{
	if (event->type == YAML_SCALAR_EVENT && scalar_is_empty(event))
		return;
	if (builder->root->kind != CONFIG_EMPTY) {
		config_fail(builder->reader, line_of(event),
			    "a second document starts here; remove the \"---\" before it");
		return;
	}
	builder->root->line = line_of(event);
	take_value(builder, builder->root, event);
}

static void take_nested(struct builder *builder, const yaml_event_t *event)
{
	struct level *level = &builder->levels[builder->depth - 1];
	struct config_node *node = level->keyed;

	level->keyed = NULL;
	if (level->is_list)
		node = level_append(builder->reader, level, line_of(event));
	else if (!node)
		take_key(builder->reader, level, event);
	if (node)
		take_value(builder, node, event);
}

static void take_event(struct builder *builder, const yaml_event_t *event)
{
	switch (event->type) {
	case YAML_SCALAR_EVENT:
	case YAML_MAPPING_START_EVENT:
	case YAML_SEQUENCE_START_EVENT:
		if (builder->depth)
			take_nested(builder, event);
		else
			take_top(builder, event);
		break;
	case YAML_MAPPING_END_EVENT:
	case YAML_SEQUENCE_END_EVENT:
		assert(builder->depth > 0);
		builder->depth--;
		break;
	case YAML_ALIAS_EVENT:
		config_fail(builder->reader, line_of(event),
			    "aliases (*name) are not supported; write the value out");
		break;
	default:
		break;
	}
}

static void explain_syntax(struct config_reader *reader, const yaml_parser_t *parser,
			   const char *text)
{
	const char *problem = parser->problem ? parser->problem : "out of memory";
	size_t line = parser->problem_mark.line + 1;
	bool past_the_end = line > config_text_line_at(text, strlen(text) - 1);

	if (parser->error == YAML_READER_ERROR) {
		config_fail(reader, config_text_line_at(text, parser->problem_offset),
			    "this is not plain text (%s); save the file as UTF-8", problem);
		return;
	}
	/* Between brackets, tabs are allowed. */
	if (parser->error == YAML_SCANNER_ERROR && !parser->flow_level &&
	    config_text_has_tab_indent(text, line)) {
		config_fail(reader, line,
			    "this line is indented with a tab, which YAML forbids; use spaces");
		return;
	}
	/* An open quote or bracket, or a missing colon, is noticed only on a later line. */
	if (parser->context && (parser->error == YAML_SCANNER_ERROR || past_the_end))
		line = parser->context_mark.line + 1;
	config_fail(
		reader, line,
		"this is not valid YAML (%s); check the indentation, quotes and brackets, and that this line and the one before read \"key: value\"",
		problem);
}

void config_tree_init(struct config_reader *reader, const void *text, size_t length,
		      struct config_node *root)
{
	struct builder builder = { .reader = reader, .root = root };
	char *yaml = config_text_for_yaml(reader, text, length);
	yaml_parser_t parser;
	yaml_event_t event;
	bool more = true;

	*root = (struct config_node){ .line = 1 };
	if (!yaml || !yaml_parser_initialize(&parser)) {
		config_fail(reader, 0, "there is not enough memory to read it");
		free(yaml);
		return;
	}
	yaml_parser_set_input_string(&parser, (const unsigned char *)yaml, strlen(yaml));
	while (more && !reader->err) {
		if (!yaml_parser_parse(&parser, &event)) {
			explain_syntax(reader, &parser, yaml);
			break;
		}
		more = event.type != YAML_STREAM_END_EVENT;
		take_event(&builder, &event);
		yaml_event_delete(&event);
	}
	yaml_parser_delete(&parser);
	free(yaml);
}

void config_tree_fini(struct config_node *root)
{
	while (root->children) {
		struct config_node *node = root->children, *child = node->children;

		if (child) {
			/* Hoists the child, so that no recursion is needed. */
			node->children = child->next;
			child->next = node;
			root->children = child;
			continue;
		}
		root->children = node->next;
		free(node->key);
		free(node->text);
		free(node);
	}
	free(root->text);
}

const struct config_node *config_child(const struct config_node *mapping, const char *key)
{
	if (!mapping || mapping->kind != CONFIG_MAPPING)
		return NULL;
	for (const struct config_node *node = mapping->children; node; node = node->next)
		if (strcmp(node->key, key) == 0)
			return node;
	return NULL;
}
