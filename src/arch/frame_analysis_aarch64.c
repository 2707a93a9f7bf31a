/* Works out from a function's instructions what an unwind table would say of it. GCC before 8
 * writes no tables for C on aarch64, and the vDSO has none.
 *
 * Every path from the function's start is followed, with the state of the frame along it. If two
 * paths disagree, or an instruction is not understood, the frame is unknown from there on. */
#include "insn_aarch64.h"

#define FP 29
#define LR 30
#define UNKNOWN_DEPTH INT32_MIN
#define POP_X17_X30 0xa8c17bf1
#define BR_X16 0xd61f0200

/* A depth is a distance below the canonical frame address. */
struct path_state {
    bool is_reached, is_lost;
    int32_t sp, fp;           /* the depth that each register points to */
    int32_t lr_slot, fp_slot; /* the depth at which the caller's value is saved, or 0 */
};

struct flow_edge {
    size_t to; /* the index of an instruction */
    struct path_state state;
    /* The path may never be taken, as after a call that does not return. It is followed last, and
     * yields to any other. */
    bool is_doubtful;
};

struct frame_analysis {
    const struct region *function;
    size_t count;
    struct path_state *states;       /* before each instruction */
    LIST(struct flow_edge) edges[2]; /* those yet to be followed, by `is_doubtful` */
    struct path_state at_jump_table; /* the state at the function's indirect jumps */
    struct arena *arena;
};

static int32_t deeper(int32_t depth, int64_t bytes)
{
    int64_t sum = depth + bytes;
    return depth == UNKNOWN_DEPTH || sum != (int32_t)sum ? UNKNOWN_DEPTH : (int32_t)sum;
}

static void note_transfer(struct path_state *state, unsigned number, bool loads, int32_t depth)
{
    if (number != FP && number != LR)
        return;
    int32_t *slot = number == LR ? &state->lr_slot : &state->fp_slot;
    if (loads && number == FP)
        state->fp = UNKNOWN_DEPTH;
    if (depth == UNKNOWN_DEPTH)
        state->is_lost |= loads || !*slot;
    else if (loads && *slot == depth)
        *slot = 0;
    else if (!loads && !*slot)
        *slot = depth;
}

/* For a load or a store at the stack pointer, which can also move that before or afterwards. */
static void step_stack_access(struct path_state *state, uint32_t insn)
{
    enum {
        POST_INDEX = 1,
        PRE_INDEX = 3
    };
    bool is_pair = (insn & 0x3a000000) == 0x28000000, is_vector = insn >> 26 & 1;
    unsigned size = insn >> 30, mode = 0;
    int64_t offset;
    if (is_pair) {
        mode = insn >> 23 & 3;
        offset = (int64_t)insn_signed_field(insn, 15, 7) * (4 << (is_vector ? size : size >> 1));
    } else if ((insn & 0x3b200000) == 0x38000000) {
        mode = insn >> 10 & 3;
        offset = (int64_t)insn_signed_field(insn, 12, 9);
    } else if ((insn & 0x3b000000) == 0x39000000) {
        offset = (int64_t)(insn >> 10 & 0xfff) << size;
    } else {
        return;
    }
    int32_t depth = deeper(state->sp, mode == POST_INDEX ? 0 : -offset);
    if (mode == POST_INDEX || mode == PRE_INDEX)
        state->sp = deeper(state->sp, -offset);
    if (is_vector || size != (is_pair ? 2 : 3))
        return;
    note_transfer(state, insn_rd(insn), insn >> 22 & 1, depth);
    if (is_pair)
        note_transfer(state, insn >> 10 & 31, insn >> 22 & 1, deeper(depth, -8));
}

static void step_arithmetic(struct path_state *state, uint32_t insn)
{
    bool has_immediate = (insn & 0xbf800000) == 0x91000000; /* add or sub */
    int32_t depth = UNKNOWN_DEPTH;
    if (has_immediate && (insn_rn(insn) == SP || insn_rn(insn) == FP))
        depth = deeper(insn_rn(insn) == SP ? state->sp : state->fp,
                       (int64_t)insn_immediate(insn) * (insn_is_add(insn) ? -1 : 1));
    if (has_immediate && insn_rd(insn) == FP)
        state->fp = depth;
    /* The other two are add or sub of a register, and `and` with an immediate. */
    if (insn_rd(insn) == SP &&
        (has_immediate || (insn & 0xbfe00000) == 0x8b200000 || (insn & 0xff800000) == 0x92000000))
        state->sp = depth;
}

static void add_edge(struct frame_analysis *analysis, struct flow_edge edge)
{
    if (edge.to < analysis->count)
        *LIST_PUSH(analysis->arena, &analysis->edges[edge.is_doubtful]) = edge;
}

/* Merges the state of a path into that of an instruction. Returns whether that has changed. */
static bool merge_state(struct path_state *known, const struct path_state *state, bool is_doubtful)
{
    struct path_state before = *known;
    bool has_same_slots = known->lr_slot == state->lr_slot && known->fp_slot == state->fp_slot;
    if (!known->is_reached) {
        *known = *state;
        return true;
    }
    if (is_doubtful && !has_same_slots)
        return false;
    known->is_lost |= state->is_lost || !has_same_slots;
    if (known->sp != state->sp)
        known->sp = UNKNOWN_DEPTH;
    if (known->fp != state->fp)
        known->fp = UNKNOWN_DEPTH;
    return known->is_lost != before.is_lost || known->sp != before.sp || known->fp != before.fp;
}

/* With no frame, a jump through a register is a tail call, unless its address was just added up. */
static void note_indirect_jump(struct frame_analysis *analysis, size_t index,
                               const struct path_state *state)
{
    const uint8_t *jump = analysis->function->bytes + index * INSN_BYTES;
    uint32_t before = index ? insn_at(jump - INSN_BYTES) : 0;
    bool is_added_up = before >> 24 == 0x8b && insn_rd(before) == insn_rn(insn_at(jump));
    if (state->lr_slot || is_added_up)
        merge_state(&analysis->at_jump_table, state, false);
}

static void follow_edge(struct frame_analysis *analysis, struct flow_edge edge)
{
    size_t index = edge.to;
    if (!merge_state(&analysis->states[index], &edge.state, edge.is_doubtful))
        return;
    struct path_state state = analysis->states[index];
    remote_addr start = analysis->function->start;
    uint32_t insn = insn_at(analysis->function->bytes + index * INSN_BYTES);
    bool is_call = insn_is_bl(insn) || insn_is_blr(insn);
    bool is_indirect = !is_call && (insn & 0xfe000000) == 0xd6000000; /* br and ret */
    remote_addr target = is_call ? 0 : insn_branch_target(insn, start + index * INSN_BYTES);
    state.is_lost |= is_call && !state.lr_slot;
    if (insn_is_load_or_store(insn) && insn_rn(insn) == SP)
        step_stack_access(&state, insn);
    else
        step_arithmetic(&state, insn);
    if (is_indirect && !(insn >> 21 & 7))
        note_indirect_jump(analysis, index, &state);
    if (target)
        add_edge(analysis, (struct flow_edge){(target - start) / INSN_BYTES, state, false});
    /* A trap does not go on either, and a no-op can be the padding after any of these. */
    bool may_not_go_on = is_call || insn >> 24 == 0xd4 || insn_is_hint(insn);
    if (!is_indirect && !insn_is_b(insn))
        add_edge(analysis, (struct flow_edge){index + 1, state, may_not_go_on});
}

static void follow_paths(struct frame_analysis *analysis, size_t first, struct path_state state)
{
    add_edge(analysis, (struct flow_edge){first, state, false});
    while (analysis->edges[0].count || analysis->edges[1].count) {
        size_t list = analysis->edges[0].count ? 0 : 1;
        follow_edge(analysis, analysis->edges[list].items[--analysis->edges[list].count]);
    }
}

static bool is_any_path_lost(const struct frame_analysis *analysis)
{
    for (size_t i = 0; i < analysis->count; i++) {
        if (analysis->states[i].is_lost)
            return true;
    }
    return false;
}

/* A function begins with no frame, except for glibc's _dl_runtime_resolve. The PLT has pushed x16
 * and x30 for that one, which pops them last. */
static struct path_state state_at_start(const struct frame_analysis *analysis)
{
    const uint8_t *last = analysis->function->bytes + (analysis->count - 1) * INSN_BYTES;
    struct path_state state = {.is_reached = true, .fp = UNKNOWN_DEPTH};
    if (analysis->count > 1 && insn_at(last) == BR_X16 &&
        insn_at(last - INSN_BYTES) == POP_X17_X30) {
        state.sp = 16;
        state.lr_slot = 8;
    }
    return state;
}

bool insn_analyse_frame(const struct region *function, remote_addr pc, struct frame_shape *shape)
{
    SCOPED_ARENA(arena);
    struct frame_analysis analysis = {
        .function = function, .count = function->size / INSN_BYTES, .arena = &arena};
    size_t wanted = (pc - function->start) / INSN_BYTES;
    if (wanted >= analysis.count)
        return false;
    analysis.states = arena_alloc(&arena, analysis.count * sizeof(*analysis.states));
    follow_paths(&analysis, 0, state_at_start(&analysis));
    /* What no path has reached is reached through a jump table. */
    for (size_t i = 0; i < analysis.count && analysis.at_jump_table.is_reached; i++) {
        if (!analysis.states[i].is_reached &&
            !insn_is_hint(insn_at(function->bytes + i * INSN_BYTES)))
            follow_paths(&analysis, i, analysis.at_jump_table);
    }
    const struct path_state *state = &analysis.states[wanted];
    /* Where a jump table is used with no frame, code that has one is easily confused with its
     * cases: a case can follow a call that does not return, and a handler of exceptions looks like
     * a case. */
    if (analysis.at_jump_table.is_reached && !analysis.at_jump_table.lr_slot &&
        (state->lr_slot || is_any_path_lost(&analysis)))
        return false;
    int32_t depth = state->sp == UNKNOWN_DEPTH ? state->fp : state->sp;
    *shape = (struct frame_shape){.cfa_register = state->sp == UNKNOWN_DEPTH ? arch.fp : arch.sp,
                                  .cfa_offset = (uint32_t)depth,
                                  .return_address_depth = (uint32_t)state->lr_slot,
                                  .frame_pointer_depth = (uint32_t)state->fp_slot};
    return state->is_reached && !state->is_lost && depth >= 0 && state->lr_slot >= 0 &&
           state->fp_slot >= 0;
}
