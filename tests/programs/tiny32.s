# A 32-bit program that needs no C library: it prints "ready" and pauses.
	.globl _start
_start:
	mov $4, %eax
	mov $1, %ebx
	mov $line, %ecx
	mov $6, %edx
	int $0x80
	mov $29, %eax
	int $0x80
line:
	.ascii "ready\n"
