/* Classifies the interpreter's native functions: the evaluator, the garbage collector, and
 * plumbing, which only passes a call along. */
#include <string.h>

#include "interpreter.h"

static const char *const plumbing_prefixes[] = {
    /* Calls. */
    "PyEval_Eval",
    "_PyEval_Eval",
    "_PyEval_Vector",
    "PyEval_Call",
    "_TAIL_CALL_",
    "_PyJIT_Entry",
    "_Py_Vector",
    "_Py_BuiltinCall",
    "_PyCall",
    "_PyCFunction_",
    "_PyFunction_Fast",
    "_PyMethodDef_Raw",
    "_PyMethodDescr_Fast",
    "PyMethodDescr_Call",
    "PyObject_Call",
    "_PyObject_Call",
    "_PyObject_FastCall",
    "_PyObject_MakeTpCall",
    "PyObject_Vectorcall",
    "_PyObject_Vectorcall",
    "PyVectorcall_",
    "_PyVectorcall_",
    "_PyFunction_Vectorcall",
    "PyCFunction_Call",
    "cfunction_",
    "method_vectorcall",
    "vectorcall_",
    "object_va",
    "slot_",
    "wrap_",
    /* Generators. */
    "gen_send",
    "gen_iternext",
    "_PyGen_Send",
    /* Starting the program. */
    "PyRun_",
    "_PyRun_",
    "pyrun_",
    "pymain_",
};

static const char *const plumbing_names[] = {
    "call_function",
    "call_function_tail",
    "call_method",
    "call_maybe",
    "callmethod",
    "do_call",
    "do_call_core",
    "ext_do_call",
    "fast_function",
    "function_call",
    "function_code_fastcall",
    "instancemethod_call",
    "instance_call",
    "method_call",
    "methoddescr_call",
    "wrapper_call",
    "wrapperdescr_call",
    "wrapperdescr_raw_call",
    "type_call",
    "PyInstance_New",
    "partial_call",
    "partial_vectorcall",
    "trace_call_function",
    "PyIter_Next",
    "PyIter_Send",
    "exec_statement",
    "exec", /* its name in a stripped interpreter */
    "builtin_exec",
    "builtin_exec_impl",
    "run_mod",
    "run_eval_code_obj",
    "run_file",
    "RunModule",
    "Py_Main",
    "Py_RunMain",
    "Py_BytesMain",
    "_Py_UnixMain",
    "t_bootstrap",
    "thread_run",
    "pythread_wrapper",
};

void eval_functions_locate(struct interpreter *interpreter)
{
    if (module_has_static_symbols(interpreter->module))
        return;
    /* Each function is found by a message that no other function refers to. */
    interpreter->evaluators = find_string_xrefs(interpreter->unwinder, interpreter->module,
                                                "unknown opcode", &interpreter->arena);
    interpreter->collectors = find_string_xrefs(interpreter->unwinder, interpreter->module,
                                                "gc: done", &interpreter->arena);
}

static bool is_in_functions(const region_list *functions, const struct native_frame *native)
{
    /* A return address can lie just past the end of the calling function. */
    remote_addr pc = native->interrupted ? native->pc : native->pc - 1;
    FOR_EACH (function, functions) {
        if (region_contains(function, pc, 1))
            return true;
    }
    return false;
}

bool python_has_jit(const struct interpreter *interpreter)
{
    return interpreter->layout.may_have_jit;
}

bool python_is_evaluator(const struct interpreter *interpreter, const struct native_frame *native,
                         const struct frame *frame)
{
    return native->module == interpreter->module &&
           (frame->function ? text_equal(frame->function, interpreter->layout.evaluator)
                            : is_in_functions(&interpreter->evaluators, native));
}

bool python_is_collector(const struct interpreter *interpreter, const struct native_frame *native,
                         const struct frame *frame)
{
    /* The first releases of 3.14 collect incrementally, in _PyGC_Collect. */
    return native->module == interpreter->module &&
           (text_equal(frame->function, interpreter->layout.collector) ||
            text_equal(frame->function, "_PyGC_Collect") ||
            is_in_functions(&interpreter->collectors, native));
}

bool python_is_builtin(const struct interpreter *interpreter, const struct native_frame *native,
                       const struct frame *frame)
{
    /* The names that a stripped interpreter exports all begin like this. */
    return native->module == interpreter->module && frame->function &&
           !text_starts_with(frame->function, "Py") && !text_starts_with(frame->function, "_Py");
}

bool python_is_plumbing(const struct interpreter *interpreter, const struct native_frame *native,
                        const struct frame *frame, bool innermost)
{
    if (native->module != interpreter->module)
        return false;
    if (!frame->function)
        return is_in_functions(&interpreter->evaluators, native) ||
               (!innermost && !is_in_functions(&interpreter->collectors, native));
    for (size_t i = 0; i < COUNT_OF(plumbing_prefixes); i++) {
        if (frame->function[0] == plumbing_prefixes[i][0] &&
            text_starts_with(frame->function, plumbing_prefixes[i]))
            return true;
    }
    for (size_t i = 0; i < COUNT_OF(plumbing_names); i++) {
        if (frame->function[0] == plumbing_names[i][0] &&
            text_equal(frame->function, plumbing_names[i]))
            return true;
    }
    return false;
}
