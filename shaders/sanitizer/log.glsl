// The log of findings. Each place that is checked has one record, which keeps the details of its
// first finding and counts the rest.

// The log starts with a flag that tells all invocations to end their loops. Then each record has a
// count, one detail, the group plus 1, the invocation, and four more details.
const uint LOG_HEADER_WORDS = 2;
const uint RECORD_WORDS = 8;
const uint NO_RECORD = ~0u;

void store_pair(const uint at, const uint low, const uint high) {
#if WIDE
    keys[at / 2] = packUint2x32(uvec2(low, high));
#else
    words[at] = low;
    words[at + 1] = high;
#endif
}

// `count` is a constant, and says how many of the details there are. This function is inlined at
// every check, and a software driver's time to compile a kernel grows with its stores.
void report_if(const bool is_bad, const uint record, const uint count, const uint a, const uint b,
               const uint c, const uint d, const uint e) {
    if (is_bad) {
        uint at = parameters.log + LOG_HEADER_WORDS + record * RECORD_WORDS;
        if (atomicAdd(words[at], 1) == 0) {
            store_pair(at + 2, group + 1, local);
            if (count > 0) store_pair(at + 4, a, b);
            if (count > 2) store_pair(at + 6, c, d);
            if (count > 4) words[at + 1] = e;
        }
    }
}

// An undefined value is a finding only once it is used. Until then it carries a mark, whose low
// bits are its record plus 1. The invocation remembers the details of the last value that it marked.
const uint MARK_RECORD = (1u << 30) - 1;
// The second detail, if the invocation has marked another value since.
const uint UNKNOWN = ~0u;
uint last_mark;
uvec2 last_details;

uint mark_if(const bool is_undefined, const uint mark, const uint a, const uint b) {
    last_mark = is_undefined ? mark : last_mark;
    last_details.x = is_undefined ? a : last_details.x;
    last_details.y = is_undefined ? b : last_details.y;
    return is_undefined ? mark : 0;
}

void use_mark(const uint mark, const uint least_reported) {
    uint record = (mark & MARK_RECORD) - 1;
    bool is_reported = mark >= least_reported;
    bool is_sound = record < parameters.records;
    report_if(is_reported && is_sound, record, 2, last_details.x,
              mark == last_mark ? last_details.y : UNKNOWN, 0, 0, 0);
}
