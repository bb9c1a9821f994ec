#include "ctl/progress.h"

#include <sys/stat.h>
#include <unistd.h>

#include "ctl/view.h"

void progress_init(struct progress *progress, int fd)
{
	off_t offset = lseek(fd, 0, SEEK_CUR);
	struct stat status;

	*progress = (struct progress){ .enabled = isatty(STDERR_FILENO) && !isatty(fd),
				       .start_ms = now_ms(),
				       .drawn_ms = now_ms() };
	if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > offset)
		progress->total_bytes = (uint64_t)(status.st_size - offset);
}

void progress_show(struct progress *progress, const char *note)
{
	char sent[16], rate[16], share[32] = "";
	double bytes = (double)progress->bytes;

	if (!progress->enabled || now_ms() - progress->drawn_ms < PROGRESS_PERIOD_MS)
		return;
	progress->drawn = true;
	progress->drawn_ms = now_ms();
	format_bytes(bytes, sent, sizeof(sent));
	format_bytes(bytes * 1000 / (double)(progress->drawn_ms - progress->start_ms), rate,
		     sizeof(rate));
	if (progress->total_bytes && progress->bytes <= progress->total_bytes)
		snprintf(share, sizeof(share), " (%d%%)",
			 (int)(100 * bytes / (double)progress->total_bytes));
	fprintf(stderr, ERASE_LINE "sent %s%s at %s/s%s%s", sent, share, rate, *note ? ", " : "",
		note);
}

void progress_clear(struct progress *progress)
{
	if (progress->drawn)
		fputs(ERASE_LINE, stderr);
	progress->drawn = false;
}
