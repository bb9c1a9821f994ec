/* What a set of runs must have seen happen, if it is to prove anything. */
#ifndef SIM_EVENTS_H
#define SIM_EVENTS_H

#define EVENTS(X)                                                                                  \
	X(MESSAGE)                                                                                 \
	X(FRAGMENTED_MESSAGE)                                                                      \
	X(VOIDED_MESSAGE)                                                                          \
	X(FLUSH)                                                                                   \
	X(CLEAN_END)                                                                               \
	X(RESET)                                                                                   \
	X(BROKEN_PIPE)                                                                             \
	X(UNREACHABLE) X(REFUSED) X(DENIED) X(OVER_QUOTA) X(LOCAL_CHANNEL) X(FUTEX_WAKE) X(        \
		MARK_WAKE) X(DOORBELL_WAKE) X(GROWTH) X(SHRINK) X(RECALL) X(TRIM) X(SLAB_RELEASED) \
		X(RDMA_WRITE) X(TCP_WRITE) X(WRITE_OVERTOOK) X(PATH_FULL) X(PIN_LATE)              \
			X(PIN_REFUSED) X(KEYLESS_TOKEN) X(CUT) X(SILENCE) X(DIAL_FAILED) X(        \
				DIALS_CROSSED) X(RESUME) X(RESUME_OTHER_KIND) X(KILL_AT_SAVE)      \
				X(KILL_IN_RESTORE) X(UPGRADE) X(STOP) X(STATE_LOST) X(POWER_OFF)   \
					X(REQUEST_REPLAYED) X(APP_KILLED) X(SCRIBBLE) X(VIOLATION) \
						X(ALLOCATION_FAILED) X(SQUEEZE) X(ADMIN_CLOSE)     \
							X(DRAINED) X(FAREWELL) X(TIME_JUMP)        \
								X(IDLE_AT_FLOOR)

#define EVENT_ENUMERATOR(name) EVENT_##name,

enum event {
	EVENTS(EVENT_ENUMERATOR) EVENT_KINDS
};

#endif
