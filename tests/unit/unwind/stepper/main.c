/* Usage: unwind-stepper exec|entry PROGRAM [ARGUMENT...]. Single-steps PROGRAM, from exec or from
 * its entry point, and unwinds it at each instruction. The expected frames come from a shadow stack
 * that tracks calls, returns and signals. Prints a line for each wrong or truncated walk, then the
 * totals as JSON. */
#include "sampler/unwind/core/cpu.h"
#include "tests/unit/unwind/process.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_CALL_BYTES 15
#define CLONE_STOP (SIGTRAP | PTRACE_EVENT_CLONE << 8)

struct caller {
    uint64_t pc, sp; /* the values after the return */
};

struct walk_counts {
    unsigned complete, truncated, wrong;
};

struct stepper {
    pid_t pid;
    struct process *process;
    struct cpu_info cpu;
    struct unwind_registers registers;
    ARRAY(struct caller) callers;
    struct walk_counts running, blocked;
};

static uint64_t read_word(const struct stepper *stepper, uint64_t runtime_addr)
{
    uint64_t word = (uint64_t)ptrace(PTRACE_PEEKDATA, stepper->pid, runtime_addr, 0);
    return stepper->cpu.word_bytes == 4 ? (uint32_t)word : word;
}

static uint64_t get_stack_pointer(const struct stepper *stepper)
{
    return stepper->registers.value[stepper->cpu.sp];
}

/* Returns the stop signal with any ptrace event, or 0 if the process exited with status 0. */
static int wait_for_stop(struct stepper *stepper)
{
    int status;
    if (waitpid(stepper->pid, &status, 0) < 0 || (!WIFSTOPPED(status) && status != 0))
        abort();
    if (!WIFSTOPPED(status))
        return 0;
    stepper->registers = read_tracee_registers(stepper->pid);
    return status >> 8;
}

static int step_instruction(struct stepper *stepper, int signal_number)
{
    ptrace(PTRACE_SINGLESTEP, stepper->pid, 0, signal_number);
    return wait_for_stop(stepper);
}

/* Returns the caller, assuming that the PC is at the first instruction of a function. */
static struct caller get_innermost_caller(const struct stepper *stepper)
{
    uint64_t sp = get_stack_pointer(stepper);
    if (stepper->cpu.link != NO_REGISTER)
        return (struct caller){stepper->registers.value[stepper->cpu.link], sp};
    return (struct caller){read_word(stepper, sp), sp + stepper->cpu.word_bytes};
}

static void check_walk(struct stepper *stepper, const struct unwind_registers *registers,
                       struct walk_counts *walk_counts, const char *label)
{
    enum unwind_result end = process_unwind_stack(stepper->process, registers);
    if (end == UNWIND_NO_CODE) {
        process_destroy(stepper->process);
        stepper->process = process_create(stepper->pid);
        end = process_unwind_stack(stepper->process, registers);
    }
    const unwind_frames *frames = &stepper->process->frames;
    size_t depth = stepper->callers.count + 1;
    /* The 32-bit _start calls into its own body to read the PC. */
    depth -= depth == 2 && stepper->registers.pc - stepper->callers.items[0].pc < 32 &&
             frames->count == 1;
    bool is_correct = end == UNWIND_ROOT ? frames->count == depth : frames->count <= depth;
    for (size_t i = 1; is_correct && i < frames->count; i++)
        is_correct = stepper->callers.items[depth - 1 - i].pc - frames->items[i].runtime_addr <= 1;
    (*(!is_correct          ? &walk_counts->wrong
       : end == UNWIND_ROOT ? &walk_counts->complete
                            : &walk_counts->truncated))++;
    if (is_correct && end == UNWIND_ROOT)
        return;
    printf("%s %s, end %d, %zu frames of %zu:", label, is_correct ? "truncated" : "wrong", end,
           frames->count, depth);
    array_for_each(frame, frames)
        printf(" %" PRIx64, frame->runtime_addr - frame->region->bias);
    putchar('\n');
}

/* The entry point is in the auxiliary vector, above the arguments and the environment. */
static void run_to_entry(struct stepper *stepper)
{
    unsigned word = stepper->cpu.word_bytes;
    uint64_t next = get_stack_pointer(stepper) + word;
    for (int terminator_count = 0; terminator_count < 2; next += word)
        terminator_count += !read_word(stepper, next);
    while (read_word(stepper, next) != AT_ENTRY)
        next += 2 * word;
    uint64_t entry = read_word(stepper, next + word);
    long original = ptrace(PTRACE_PEEKTEXT, stepper->pid, entry, 0);
    /* An infinite loop holds the program there, and unlike a breakpoint needs no PC adjustment. */
    ptrace(PTRACE_POKETEXT, stepper->pid, entry,
           stepper->registers.cpu == CPU_ARM64 ? 0x14000000 : 0xfeeb);
    while (stepper->registers.pc != entry) {
        ptrace(PTRACE_CONT, stepper->pid, 0, 0);
        usleep(2000);
        kill(stepper->pid, SIGSTOP);
        wait_for_stop(stepper);
    }
    ptrace(PTRACE_POKETEXT, stepper->pid, entry, original);
}

/* A new thread has no callers, from its very first instruction. */
static void check_new_thread(struct stepper *stepper)
{
    unsigned long tid;
    ptrace(PTRACE_GETEVENTMSG, stepper->pid, 0, &tid);
    waitpid((pid_t)tid, nullptr, __WALL);
    struct unwind_registers registers = read_tracee_registers((pid_t)tid);
    size_t depth = stepper->callers.count;
    stepper->callers.count = 0;
    check_walk(stepper, &registers, &stepper->running, "new thread");
    stepper->callers.count = depth;
    ptrace(PTRACE_DETACH, tid, 0, 0);
}

static bool step_and_track_calls(struct stepper *stepper)
{
    struct caller before = {stepper->registers.pc, get_stack_pointer(stepper)};
    int stop = step_instruction(stepper, 0);
    if (stop == CLONE_STOP) {
        check_new_thread(stepper);
        stop = step_instruction(stepper, 0);
    }
    if (stop == SIGCHLD) /* no instruction has executed, and the signal has no handler */
        return true;
    if (stop && stop != SIGTRAP) {
        array_push(&stepper->callers,
                   (struct caller){stepper->registers.pc, get_stack_pointer(stepper)});
        step_instruction(stepper, stop);
        array_push(&stepper->callers, get_innermost_caller(stepper));
        return true;
    }
    struct caller caller = get_innermost_caller(stepper);
    if (stepper->callers.count && array_get_last(&stepper->callers).pc == stepper->registers.pc &&
        get_stack_pointer(stepper) - array_get_last(&stepper->callers).sp <= 16) {
        stepper->callers.count--;
    } else if (caller.sp == before.sp && caller.pc - before.pc - 1 < MAX_CALL_BYTES &&
               stepper->registers.pc != caller.pc && stop) {
        array_push(&stepper->callers, caller);
        struct unwind_registers blocked = make_blocked_registers(&stepper->registers);
        if (stepper->cpu.link != NO_REGISTER) { /* as if the callee had saved it */
            blocked.value[stepper->cpu.link] = caller.pc;
            blocked.known |= get_register_bit(stepper->cpu.link);
        }
        check_walk(stepper, &blocked, &stepper->blocked, "blocked");
    }
    return stop;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    struct stepper stepper = {.pid = fork()};
    if (stepper.pid == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execv(argv[2], argv + 2);
        _exit(127);
    }
    waitpid(stepper.pid, nullptr, 0);
    ptrace(PTRACE_SETOPTIONS, stepper.pid, 0, PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE);
    stepper.registers = read_tracee_registers(stepper.pid);
    stepper.cpu = get_cpu_info(stepper.registers.cpu);
    if (strcmp(argv[1], "entry") == 0)
        run_to_entry(&stepper);
    stepper.process = process_create(stepper.pid);
    do
        check_walk(&stepper, &stepper.registers, &stepper.running, "running");
    while (step_and_track_calls(&stepper));
    printf("{\"running\": [%u, %u, %u], \"blocked\": [%u, %u, %u]}\n", stepper.running.complete,
           stepper.running.truncated, stepper.running.wrong, stepper.blocked.complete,
           stepper.blocked.truncated, stepper.blocked.wrong);
    process_destroy(stepper.process);
    array_deinit(&stepper.callers);
    return 0;
}
