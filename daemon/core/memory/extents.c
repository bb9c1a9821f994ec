#include "core/memory/extents.h"

#include "base/util.h"

static uint64_t room_in(const struct extents *extents, uint64_t from, uint64_t to)
{
	uint64_t bytes = min_u64(round_down_pow2(to - from), extents->alignment_max);

	if (bytes && align_up(from, bytes) + bytes > to)
		return bytes / 2;
	return bytes < extents->alignment_max ? bytes : (to - align_up(from, bytes)) & ~(bytes - 1);
}

static void set_gap(struct extents *extents, struct extent *extent, uint64_t gap_start)
{
	extent->gap_start = gap_start;
	tree_remove(&extents->by_room, &extent->by_room);
	if (gap_start < extent->start)
		tree_insert(&extents->by_room, &extent->by_room,
			    room_in(extents, gap_start, extent->start), extent->start);
}

static void enter(struct extents *extents, struct extent *extent, uint64_t gap_start,
		  uint64_t start)
{
	*extent = (struct extent){ .start = start };
	tree_insert(&extents->by_start, &extent->by_start, start, 0);
	set_gap(extents, extent, gap_start);
}

/* The first that starts at @offset or later, or NULL beyond the area. */
static struct extent *extent_from(const struct extents *extents, uint64_t offset)
{
	struct tree_entry *entry = tree_seek(&extents->by_start, offset, 0);

	return entry ? container_of(entry, struct extent, by_start) : NULL;
}

void extents_init(struct extents *extents, uint64_t start, uint64_t end, uint64_t alignment_max)
{
	*extents = (struct extents){ .alignment_max = alignment_max };
	enter(extents, &extents->end, start, end);
}

bool extents_find_room(const struct extents *extents, uint64_t bytes, uint64_t *start)
{
	struct tree_entry *entry = tree_seek(&extents->by_room, bytes, 0);

	if (entry)
		*start = align_up(container_of(entry, struct extent, by_room)->gap_start,
				  min_u64(bytes, extents->alignment_max));
	return entry;
}

bool extents_is_free(const struct extents *extents, uint64_t start, uint64_t bytes)
{
	const struct extent *next = extent_from(extents, start);

	return next && next->gap_start <= start && bytes <= next->start - start;
}

void extents_add(struct extents *extents, struct extent *extent, uint64_t start, uint64_t bytes)
{
	struct extent *next = extent_from(extents, start);

	enter(extents, extent, next->gap_start, start);
	set_gap(extents, next, start + bytes);
}

void extents_remove(struct extents *extents, struct extent *extent)
{
	set_gap(extents, container_of(tree_next(&extent->by_start), struct extent, by_start),
		extent->gap_start);
	tree_remove(&extents->by_room, &extent->by_room);
	tree_remove(&extents->by_start, &extent->by_start);
}
