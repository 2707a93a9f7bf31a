/* Gives the native frames of a capture their names, and the source lines that are wanted. */
#ifndef LWPSTACK_CAPTURE_SYMBOLIZE_H
#define LWPSTACK_CAPTURE_SYMBOLIZE_H

#include "lwpstack/capture.h"

/* The stacks must have been unwound. This also sets the capture's `symbolize_time`. */
void capture_symbolize(struct capture *capture);

#endif
