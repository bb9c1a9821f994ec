#include "state/record.h"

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
		record->damaged |= stored[i] != 0;
	record->at += size;
}
