#include "ctl/bench/ticker.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <unistd.h>

#include "ctl/command.h"
#include "ctl/progress.h"

#define LINE_PERIOD_MS 1000

void ticker_init(struct ticker *ticker, bool forced)
{
	bool terminal = isatty(STDERR_FILENO);

	*ticker = (struct ticker){ .enabled = forced || terminal,
				   .terminal = terminal,
				   .shown_ms = now_ms() };
}

void ticker_begin(struct ticker *ticker, const struct round *round, int initiators,
		  const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(ticker->title, sizeof(ticker->title), format, arguments);
	va_end(arguments);
	make_plain(ticker->title);
	ticker->duration_ms = round ? (double)round->duration_ns / 1e6 : 0;
	ticker->count = round ? (double)round->count * initiators : 0;
}

static bool has_end(const struct ticker *ticker)
{
	return ticker->duration_ms > 0 || ticker->count > 0;
}

void ticker_restart(struct ticker *ticker)
{
	ticker->start_ms = now_ms();
	if (has_end(ticker))
		ticker->shown_ms = 0;
}

void ticker_show(struct ticker *ticker, uint64_t operations)
{
	int period_ms = ticker->terminal ? PROGRESS_PERIOD_MS : LINE_PERIOD_MS;
	char figures[64] = "";
	double share;

	if (!ticker->enabled || now_ms() - ticker->shown_ms < period_ms)
		return;
	ticker->shown_ms = now_ms();
	if (has_end(ticker)) {
		share = ticker->count > 0
				? (double)operations / ticker->count
				: (double)(now_ms() - ticker->start_ms) / ticker->duration_ms;
		snprintf(figures, sizeof(figures), ": %.0f%%, %" PRIu64 " operations",
			 100 * fmin(share, 1), operations);
	}
	fprintf(stderr, ticker->terminal ? ERASE_LINE "%s%s" : "%s%s\n", ticker->title, figures);
	ticker->drawn = ticker->terminal;
}

void ticker_clear(struct ticker *ticker)
{
	if (ticker->drawn)
		fputs(ERASE_LINE, stderr);
	ticker->drawn = false;
}
