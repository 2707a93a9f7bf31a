/* What the writer and the reader of recordings agree on. lwpstack(5) specifies the rest. */
#ifndef LWPSTACK_FORMAT_RECORDING_H
#define LWPSTACK_FORMAT_RECORDING_H

#define RECORDING_VERSION 1

/* The letters that can follow a sample's state. */
#define MARK_GIL 'g'
#define MARK_AWAITS_GIL 'w'
#define MARK_GC 'c'
#define MARK_APPROXIMATE 'a'
#define MARK_READ_RUNNING 'r'

#endif
