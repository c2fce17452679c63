/* A 32-bit ARM program with no library. It counts down, and exits with status 1 if it made a
 * voluntary context switch meanwhile, which happens only if a tracer stops it. */
    .globl _start
_start:
    sub sp, sp, #128
    bl count_switches
    mov r5, r0
    ldr r4, =200000000
1:  subs r4, r4, #1
    bne 1b
    bl count_switches
    subs r0, r0, r5
    movne r0, #1
    mov r7, #1 /* exit */
    svc 0

count_switches:
    mov r0, #0
    mov r1, sp
    mov r7, #77 /* getrusage */
    svc 0
    ldr r0, [sp, #64] /* ru_nvcsw */
    bx lr
