// The server of unwinding.c. It exits with 0 if all went as it should.
#include <ringpost.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition))

namespace
{
enum { THROW = 1, REPLY_AND_THROW, CATCH, THROW_THROUGH_TWO, COUNT, THROW_TO_THE_END };

struct failure {
	uint32_t handler;
};

rp_server *outer, *inner;
int32_t caught;

void fail(const char *condition)
{
	fprintf(stderr, "not true: %s; %s\n", condition, rp_last_error());
	exit(1);
}

void dispatch_until_thrown(rp_server *server)
{
	while (rp_dispatch(server, -1) >= 0)
		;
	fail("rp_dispatch() works");
}

int32_t handle(void *, rp_incoming *request)
{
	switch (request->handler) {
	case REPLY_AND_THROW:
		CHECK(!rp_reply(request, 5, nullptr, 0));
		break;
	case CATCH:
		try {
			dispatch_until_thrown(inner);
		} catch (const failure &) {
			// This handler is still running.
			CHECK(rp_dispatch(outer, 0) == -EINVAL);
		}
		return 6;
	case THROW_THROUGH_TWO:
		dispatch_until_thrown(inner);
		break;
	case COUNT:
		return caught;
	}
	throw failure{ request->handler };
}

// Its frames lie deeper than those of the rp_dispatch() that was left.
int unserve_from_deep_down(rp_server *server)
{
	volatile char ballast[16384];

	ballast[0] = 0;
	return rp_unserve(server, 0) + ballast[0];
}
} // namespace

int main(int, char **argv)
{
	rp_client *client;

	CHECK(!rp_connect(argv[1], &client));
	CHECK(!rp_serve(client, "inner", nullptr, &inner));
	CHECK(!rp_serve(client, "calls", nullptr, &outer));
	for (uint32_t number = THROW; number <= THROW_TO_THE_END; number++)
		CHECK(!rp_handle(outer, number, handle, nullptr) &&
		      !rp_handle(inner, number, handle, nullptr));
	for (bool over = false; !over; caught++) {
		try {
			dispatch_until_thrown(outer);
		} catch (const failure &thrown) {
			over = thrown.handler == THROW_TO_THE_END;
		}
	}
	CHECK(!unserve_from_deep_down(outer) && !unserve_from_deep_down(inner));
	CHECK(!rp_serve(client, "calls", nullptr, &outer));
	rp_disconnect(client);
	return 0;
}
