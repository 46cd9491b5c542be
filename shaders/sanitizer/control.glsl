// Divergent barriers and endless loops.

// For each barrier, a workgroup has two words. The first is the most times that any invocation has
// reached it. The second is the fewest times among the invocations that have ended, with such an
// invocation in the low bits, all inverted.
const uint LOCAL_BITS = 11;
const uint MOST_BARRIERS = (1u << (32 - LOCAL_BITS)) - 2;

// Called at each barrier, and for every barrier at the end. A driver may never resume the
// invocations that wait at a divergent barrier, so the comparison cannot be left to the end alone.
void compare_barrier_counts(const uint record, const uint site, const uint times,
                            const bool has_ended) {
    if (group < parameters.barrier_groups) {
        uint at = parameters.barrier_counts + 2 * (group * parameters.barrier_sites + site);
        uint count = min(times, MOST_BARRIERS);
        uint mine = ~(count << LOCAL_BITS | local);
        if (has_ended) {
            if (LOAD(words[at + 1]) < mine) atomicMax(words[at + 1], mine);
        } else {
            if (LOAD(words[at]) < count) atomicMax(words[at], count);
        }
        uint most = max(LOAD(words[at]), count);
        uint fewest = ~max(LOAD(words[at + 1]), has_ended ? mine : 0);
        report_if(fewest >> LOCAL_BITS < most, record, 3, most, fewest >> LOCAL_BITS,
                  bitfieldExtract(fewest, 0, int(LOCAL_BITS)), 0, 0);
    }
}

// The iterations of all of this invocation's loops, and the loop that has run longest at a stretch.
uint iterations;
uint longest_run;
uint longest_record;
bool is_stopping;

// How often an invocation asks whether another has run out of budget. Without that, each of a
// million invocations would spend the whole budget.
const uint POLL_PERIOD = 1024;

// Counts iteration `run` of a loop, and says whether the loop must end.
bool count_iteration(const uint record, const uint run) {
    iterations++;
    longest_record = run > longest_run ? record : longest_record;
    longest_run = max(run, longest_run);
    bool is_spent = iterations > parameters.loop_budget;
    bool must_poll = iterations % POLL_PERIOD == 0;
    if (!is_stopping && (is_spent || must_poll)) {
        report_if(is_spent, longest_record, 1, iterations - 1, 0, 0, 0, 0);
        is_stopping = atomicOr(words[parameters.log], uint(is_spent)) != 0 || is_spent;
    }
    return is_stopping;
}

// Lavapipe 22.3 ends an invocation's loops after 65,535 iterations in all, long before the budget.
// Once it has, every later loop ends after one iteration, which this one would show.
void check_loops_were_not_cut() {
    if (iterations >= POLL_PERIOD && !is_stopping) {
        uint done = 0;
        while (done < parameters.two) done += parameters.two / 2;
        report_if(done < 2, longest_record, 2, iterations, 1, 0, 0, 0);
    }
}
