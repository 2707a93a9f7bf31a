/* The constants that the writer and the reader of recordings share. lwpstack(5) specifies the
 * format. */
#ifndef LWPSTACK_FORMAT_RECORDING_H
#define LWPSTACK_FORMAT_RECORDING_H

#define RECORDING_VERSION 1

/* The letters that can follow the thread's state in a sample, one for each flag of struct
 * sample. */
#define MARK_GIL 'g'
#define MARK_AWAITS_GIL 'w'
#define MARK_GC 'c'
#define MARK_APPROXIMATE 'a'
#define MARK_READ_RUNNING 'r'

/* The letters of a tick's "waits", by enum wait_class. */
#define WAIT_CLASS_LETTERS "-lisc"
#define LINE_KEY_DIGITS 4

#endif
