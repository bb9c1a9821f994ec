/* Hands over to the installed binary, once that has accepted the configuration and the state. */
#ifndef MAIN_UPGRADE_H
#define MAIN_UPGRADE_H

/* admin_setup.upgrade; @context is the struct daemon. */
void upgrade_begin(void *context, void (*done)(void *caller, int err, const char *cause),
		   void *caller);

#endif
