#include "state/record.h"

#include <errno.h>

#include "base/util.h"

void record_get(struct record *record, void *part, size_t bytes)
{
	const unsigned char *stored;
	uint64_t size;

	memset(part, 0, bytes);
	if (record->damaged || record->at == record->size)
		return;
	memcpy(&size, record->bytes + record->at, sizeof(size));
	record->at += sizeof(size);
	if (size % RECORD_WORD_BYTES || size > record->size - record->at) {
		record->damaged = true;
		return;
	}
	stored = record->bytes + record->at;
	memcpy(part, stored, min_u64(size, bytes));
	for (size_t i = bytes; i < size; i++)
		record->too_new |= stored[i] != 0;
	record->at += size;
}

int record_end(struct record *record)
{
	char nothing;

	while (!record->damaged && record->at < record->size)
		record_get(record, &nothing, 0);
	if (record->damaged)
		return -EBADMSG;
	return record->too_new ? -EPROTONOSUPPORT : 0;
}
