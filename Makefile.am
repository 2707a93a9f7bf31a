AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/include $(DEPS_CFLAGS)
AM_CFLAGS = -std=gnu11 -Wall -Wextra -Wshadow -Wformat=2 -Wmissing-prototypes \
	$(WERROR_CFLAGS) $(SANITIZER_FLAGS)
LDADD = liblwpstack.a $(DEPS_LIBS)

bin_PROGRAMS = lwpstack
noinst_LIBRARIES = liblwpstack.a

lwpstack_SOURCES = \
	src/cli/cli.h \
	src/cli/dump.c \
	src/cli/main.c \
	src/cli/options.c \
	src/cli/output.c

liblwpstack_a_SOURCES = \
	include/lwpstack/base.h \
	include/lwpstack/format.h \
	include/lwpstack/model.h \
	include/lwpstack/native.h \
	include/lwpstack/python.h \
	include/lwpstack/sampler.h \
	include/lwpstack/target.h \
	src/base/arena.c \
	src/base/clock.c \
	src/base/error.c \
	src/base/fd.c \
	src/base/reader.c \
	src/base/text.c \
	src/format/gdb.c \
	src/format/json.c \
	src/format/json_value.c \
	src/format/json_value.h \
	src/format/text.c \
	src/model/group.c \
	src/model/repeat.c \
	src/model/view.c \
	src/native/cfi.c \
	src/native/code.h \
	src/native/code_x86_64.c \
	src/native/debug_file.c \
	src/native/demangle.c \
	src/native/elf_file.c \
	src/native/elf_file.h \
	src/native/guess.c \
	src/native/module.h \
	src/native/modules.c \
	src/native/proofs.c \
	src/native/source.c \
	src/native/symbols.c \
	src/native/unwind.c \
	src/native/unwind_memory.c \
	src/native/unwinder.h \
	src/python/frames.c \
	src/python/interpreter.h \
	src/python/layout.c \
	src/python/layout.h \
	src/python/layouts_x86_64.inc \
	src/python/lines.c \
	src/python/lines.h \
	src/python/locate.c \
	src/python/objects.c \
	src/python/plumbing.c \
	src/python/threads.c \
	src/sampler/capture.c \
	src/sampler/capture.h \
	src/sampler/dump.c \
	src/sampler/retake.c \
	src/sampler/subject.c \
	src/sampler/subject.h \
	src/sampler/weave.c \
	src/sampler/weave.h \
	src/target/census.c \
	src/target/denial.c \
	src/target/denial.h \
	src/target/files.c \
	src/target/hold.c \
	src/target/lwp.c \
	src/target/machine.h \
	src/target/machine_x86_64.c \
	src/target/memory.c \
	src/target/page_cache.c \
	src/target/process.c \
	src/target/process.h \
	src/target/procfs.c \
	src/target/procfs.h \
	src/target/tracer.c

dist_man_MANS = man/lwpstack.1

EXTRA_DIST = README.md docs scripts .ci .clang-format .clang-tidy .flake8 \
	tests/bench tests/data tests/programs tests/scenes tests/support tests/pytest.ini

dist-hook:
	cp $(srcdir)/tests/*.py $(distdir)/tests
	find $(distdir) -name __pycache__ -prune -exec chmod -R u+w {} \; -exec rm -r {} \;

if HAVE_CMOCKA
check_PROGRAMS = unit-tests
endif
unit_tests_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/src $(CMOCKA_CFLAGS)
unit_tests_LDADD = $(LDADD) $(CMOCKA_LIBS)
unit_tests_SOURCES = \
	tests/unit/base.c \
	tests/unit/main.c \
	tests/unit/model.c \
	tests/unit/native.c \
	tests/unit/python.c \
	tests/unit/target.c \
	tests/unit/unit.h

check-local: lwpstack $(check_PROGRAMS)
if HAVE_CMOCKA
	./unit-tests
else
	@echo "cmocka is missing, so the unit tests are skipped"; test -z "$$CI"
endif
	LWPSTACK=lwpstack $(PYTHON) -B -m pytest $(srcdir)/tests $(PYTEST_ARGUMENTS)

bench: lwpstack
	LWPSTACK=$(abs_builddir)/lwpstack $(srcdir)/scripts/bench $(BENCH)

.PHONY: bench
