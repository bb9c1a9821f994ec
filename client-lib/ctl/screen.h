/* A terminal that is drawn over, again and again, until q is typed. */
#ifndef CTL_SCREEN_H
#define CTL_SCREEN_H

#include <stdbool.h>

/* Clears it, and returns its height. Until screen_end(), lines are cut at its edge. */
int screen_begin(void);
void screen_end(void);

/* Returns false as soon as q is typed. Whatever ends the wait, the terminal is left as it was. */
bool screen_pause(int duration_ms);

#endif
