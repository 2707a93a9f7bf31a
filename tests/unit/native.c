/* Unit tests of demangling, of recognising call instructions, and of refusing malformed ELF
 * files. */
#include <string.h>

#include "native/module.h"
#include "unit.h"

TEST(names_are_folded)
{
    static const char *const cases[][2] = {
        {"main", "main"},
        {"main.main", "main.main"},
        {"take_gil.lto_priv.0", "take_gil"},
        {"evaluate.cold", "evaluate"},
        {"runtime.partition", "runtime.partition"},
        {"memcpy@@GLIBC_2.14", "memcpy"},
        {"_Znot_mangled", "_Znot_mangled"},
        {"_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector<…>::push_back"},
        {"_Z3maxIiET_S0_S0_", "max<…>"},
        {"_ZN1AlsIiEEvT_", "A::operator<< <…>"},
        {"_ZN1AIiEptEv", "A<…>::operator->"},
        {"_ZN1AIiE1fEv.cold", "A<…>::f"},
        {"_ZN3std2rt10lang_start17h0123456789abcdefE", "std::rt::lang_start"},
        {"_ZN42_$LT$T$u20$as$u20$core..marker..Marker$GT$4mark17h0123456789abcdefE",
         "<T as core::marker::Marker>::mark"},
    };
    SCOPED_ARENA(arena);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct frame frame = {0};
        demangle_into(&frame, cases[i][0], &arena);
        assert_string_equal(frame.function, cases[i][1]);
    }
}

TEST(a_very_long_name_is_still_demangled)
{
    SCOPED_ARENA(arena);
    const char *arguments = "";
    for (int i = 0; i < 300; i++)
        arguments = arena_printf(&arena, "%s6Tensor", arguments);
    struct frame frame = {0};
    demangle_into(&frame, arena_printf(&arena, "_ZN5Eigen3runI%sEEvv", arguments), &arena);
    assert_string_equal(frame.function, "Eigen::run<…>");
}

static bool ends_in_call(const char *bytes, size_t size)
{
    struct insn_window code = {.address = 0x1000};
    memcpy(code.before + sizeof(code.before) - size, bytes, size);
    return insn_follows_call(&code);
}

#define ENDS_IN_CALL(text) ends_in_call(text, sizeof(text) - 1)

TEST(every_form_of_call_is_known)
{
#ifdef __aarch64__
    assert_true(ENDS_IN_CALL("\x04\0\0\x94"));      /* bl .+16 */
    assert_true(ENDS_IN_CALL("\xfc\xff\xff\x97"));  /* bl .-16 */
    assert_true(ENDS_IN_CALL("\x60\0\x3f\xd6"));    /* blr x3 */
    assert_true(ENDS_IN_CALL("\x22\x08\x3f\xd7"));  /* blraa x1, x2 */
    assert_true(ENDS_IN_CALL("\x9f\x0c\x3f\xd6"));  /* blrabz x4 */
    assert_false(ENDS_IN_CALL("\x60\0\x1f\xd6"));   /* br x3 */
    assert_false(ENDS_IN_CALL("\x04\0\0\x14"));     /* b .+16 */
    assert_false(ENDS_IN_CALL("\xc0\x03\x5f\xd6")); /* ret */
#else
    assert_true(ENDS_IN_CALL("\xe8\x10\0\0\0"));             /* call .+0x15 */
    assert_true(ENDS_IN_CALL("\x41\xff\xd4"));               /* call *%r12 */
    assert_true(ENDS_IN_CALL("\xff\x10"));                   /* call *(%rax) */
    assert_true(ENDS_IN_CALL("\xff\x14\x24"));               /* call *(%rsp) */
    assert_true(ENDS_IN_CALL("\xff\x50\x08"));               /* call *8(%rax) */
    assert_true(ENDS_IN_CALL("\xff\x54\x24\x08"));           /* call *8(%rsp) */
    assert_true(ENDS_IN_CALL("\xff\x15\0\x01\0\0"));         /* call *0x100(%rip) */
    assert_true(ENDS_IN_CALL("\xff\x14\xc5\0\x01\0\0"));     /* call *0x100(,%rax,8) */
    assert_true(ENDS_IN_CALL("\x41\xff\x94\x24\0\x01\0\0")); /* call *0x100(%r12) */
    assert_false(ENDS_IN_CALL("\xff\xe0"));                  /* jmp *%rax */
    assert_false(ENDS_IN_CALL("\xff\xd0\x90"));              /* call *%rax; nop */
    assert_false(ENDS_IN_CALL("\x5d\xc3"));                  /* pop %rbp; ret */
#endif
}

/* These are symbols as Cython 3.3 and Numba 0.68 write them. */
TEST(compiled_python_has_its_python_names)
{
    static const char *const cases[][3] = {
        {"geo.so", "__pyx_pf_3geo_nearest", "geo.nearest"},
        {"geo.so", "__pyx_pw_3geo_3get_item", "geo.get_item"},
        {"geo.so", "__pyx_pf_3geo_4look_up.isra.0", "geo.look_up"},
        {"geo.so", "__pyx_pf_3geo_4Tree_look_up", "geo.Tree.look_up"},
        {"geo.so", "__pyx_pf_3geo_5Index___init__", "geo.Index.__init__"},
        {"geo.so", "__pyx_pf_3geo_5Index_4area___get__", "geo.Index.area.__get__"},
        {"geo.so", "__pyx_fuse_0_1__pyx_f_3geo_scale", "geo.scale"},
        {"geo.so", "_ZL21__pyx_f_3geo_distancedd", "geo.distance"},
        {"geo.so", "__pyx_pymod_exec_geo", "geo.<module>"},
        {"geo.so", "__pyx_pw_3geo_5Plain_3run___pyx_lambda_funcdef_lambda1",
         "geo.Plain.run.<lambda>"},
        {"mtrand.abi3.so", "__pyx_pf_5numpy_6random_6mtrand_seed", "numpy.random.mtrand.seed"},
        {"geo.so", "__pyx_f_99999999999999999999x", "__pyx_f_99999999999999999999x"},
        {"geo.so", "__pyx_tp_new_3geo_Index", "__pyx_tp_new_3geo_Index"},
        {NULL, "_ZN8__main__9inner_sumB2v2B4c8tJE5ArrayIdLi1E1C7mutable7alignedE",
         "__main__.inner_sum"},
        {NULL, "_ZN7cpython3app4make12_3clocals_3e6kernelB2v7B4c8tJEd", "app.make.<locals>.kernel"},
    };
    SCOPED_ARENA(arena);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct frame frame = {.kind = cases[i][0] ? FRAME_NATIVE : FRAME_JIT,
                              .module = cases[i][0]};
        demangle_into(&frame, cases[i][1], &arena);
        assert_string_equal(frame.function, cases[i][2]);
    }
}

TEST(a_file_whose_tables_are_misaligned_is_refused)
{
    struct {
        Elf64_Ehdr header;
        char rest[200];
    } image = {.header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                          .e_type = ET_REL,
                          .e_machine = arch.elf_machine,
                          .e_version = EV_CURRENT,
                          .e_shoff = 64,
                          .e_shentsize = sizeof(Elf64_Shdr),
                          .e_shnum = 2}};
    struct elf_file file;
    assert_true(elf_file_from_memory(&file, (char *)&image, sizeof(image), ""));
    elf_file_close(&file);
    image.header.e_shoff++;
    assert_false(elf_file_from_memory(&file, (char *)&image, sizeof(image), ""));
}

GROUP(native, cmocka_unit_test(a_file_whose_tables_are_misaligned_is_refused),
      cmocka_unit_test(names_are_folded), cmocka_unit_test(compiled_python_has_its_python_names),
      cmocka_unit_test(a_very_long_name_is_still_demangled),
      cmocka_unit_test(every_form_of_call_is_known))
