/* For each system call that can return a short count: decides whether a stop shortened it, and
 * computes the arguments that transfer the rest. */
#ifndef CSAMP_SAMPLER_LINUX_RESTART_RESUME_PLANS_H
#define CSAMP_SAMPLER_LINUX_RESTART_RESUME_PLANS_H

#include "sampler/linux/restart/syscall_table.h"

resume_planner plan_read, plan_write, plan_readv, plan_writev, plan_sendto, plan_recvfrom,
    plan_sendmsg, plan_recvmsg, plan_sendmmsg, plan_recvmmsg, plan_sendfile, plan_splice,
    plan_copy_file_range, plan_getrandom, plan_io_getevents, plan_io_uring_enter;

#endif
