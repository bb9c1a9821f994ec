/* The indexes that the topics of a node share. */
#ifndef CORE_SERVICES_TOPICS_TOPICS_H
#define CORE_SERVICES_TOPICS_TOPICS_H

#include "base/table.h"
#include "base/tree.h"

struct topics {
	struct table inputs; /* those that subscriptions can join, by link and by publisher */
	struct table groups; /* of a tee's outputs, by input and by user */
	struct table feeds;  /* by link and by publisher */
	struct tree seats;   /* see audience.h */
};

#endif
