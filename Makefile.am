AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/include $(DEPS_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Wshadow -Wformat=2 -Wmissing-prototypes \
	$(WERROR_CFLAGS) $(SANITIZER_FLAGS)
LDADD = liblwpstack.a $(DEPS_LIBS)

if FUZZING
noinst_PROGRAMS = fuzzer
else
bin_PROGRAMS = lwpstack
endif
noinst_LIBRARIES = liblwpstack.a

lwpstack_SOURCES = \
	src/cli/child.c \
	src/cli/cli.h \
	src/cli/dump.c \
	src/cli/formats.c \
	src/cli/keeper.c \
	src/cli/main.c \
	src/cli/messages.c \
	src/cli/options.c \
	src/cli/output.c \
	src/cli/progress.c \
	src/cli/reading.c \
	src/cli/reading.h \
	src/cli/record.c \
	src/cli/report.c \
	src/cli/report_at.c \
	src/cli/report_dumps.c \
	src/cli/report_profile.c \
	src/cli/stall_guard.c \
	src/cli/targets.c \
	src/cli/top.c \
	src/cli/vocabulary.c \
	src/cli/vocabulary.h \
	src/cli/watch.c \
	src/cli/witness.c

liblwpstack_a_SOURCES = \
	include/lwpstack/base.h \
	include/lwpstack/diagnose.h \
	include/lwpstack/format.h \
	include/lwpstack/model.h \
	include/lwpstack/model_snapshot.h \
	include/lwpstack/native.h \
	include/lwpstack/python.h \
	include/lwpstack/sampler.h \
	include/lwpstack/target.h \
	include/lwpstack/tui.h \
	include/lwpstack/wait.h \
	src/base/arena.c \
	src/base/clock.c \
	src/base/error.c \
	src/base/fd.c \
	src/base/pool.c \
	src/base/reader.c \
	src/base/signal.c \
	src/base/text.c \
	src/diagnose/alarms.c \
	src/diagnose/diagnose.c \
	src/diagnose/directory.c \
	src/diagnose/finding.c \
	src/diagnose/graph.c \
	src/diagnose/inquiry.h \
	src/diagnose/odd.c \
	src/format/abrt.c \
	src/format/flamegraph.c \
	src/format/flamegraph.js \
	src/format/folded.c \
	src/format/gdb.c \
	src/format/json.c \
	src/format/json_details.c \
	src/format/json_fields.c \
	src/format/json_parts.h \
	src/format/json_reader.c \
	src/format/json_value.c \
	src/format/json_value.h \
	src/format/json_wait.c \
	src/format/label.c \
	src/format/line_source.c \
	src/format/line_source.h \
	src/format/listing.c \
	src/format/overview.c \
	src/format/pprof.c \
	src/format/printer.c \
	src/format/printer.h \
	src/format/recording.h \
	src/format/recording_reader.c \
	src/format/recording_writer.c \
	src/format/speedscope.c \
	src/format/summary.c \
	src/format/text.c \
	src/format/trace.c \
	src/format/tree.c \
	src/model/frame.c \
	src/model/frame.h \
	src/model/group.c \
	src/model/ledger.c \
	src/model/ledger.h \
	src/model/outline.c \
	src/model/place.c \
	src/model/process_words.c \
	src/model/profile.c \
	src/model/profile_copy.c \
	src/model/repeat.c \
	src/model/roster.c \
	src/model/snapshot.c \
	src/model/stack_mover.c \
	src/model/stack_table.c \
	src/model/stay.c \
	src/model/tally.c \
	src/model/timeline.c \
	src/model/view.c \
	src/model/wait_words.c \
	src/native/cfi.c \
	src/native/code.h \
	src/native/code_x86_64.c \
	src/native/debug_file.c \
	src/native/demangle.c \
	src/native/dwarf_sections.c \
	src/native/elf_file.c \
	src/native/elf_file.h \
	src/native/frame_table.c \
	src/native/generated.c \
	src/native/generated.h \
	src/native/guess.c \
	src/native/guess.h \
	src/native/guess_scan.c \
	src/native/image.c \
	src/native/jit_list.c \
	src/native/line_table.c \
	src/native/line_table.h \
	src/native/module.h \
	src/native/modules.c \
	src/native/perf_map.c \
	src/native/proofs.c \
	src/native/source.c \
	src/native/symbols.c \
	src/native/unwind.c \
	src/native/unwind_memory.c \
	src/native/unwinder.h \
	src/native/users.c \
	src/python/code.c \
	src/python/containers.c \
	src/python/frames.c \
	src/python/gil.c \
	src/python/interpreter.h \
	src/python/layout.c \
	src/python/layout.h \
	src/python/layouts_x86_64.inc \
	src/python/lines.c \
	src/python/lines.h \
	src/python/locals.c \
	src/python/locate.c \
	src/python/locks.c \
	src/python/names.c \
	src/python/objects.c \
	src/python/plumbing.c \
	src/python/repr.c \
	src/python/scope.c \
	src/python/task.c \
	src/python/tasks.c \
	src/python/threads.c \
	src/python/variables.c \
	src/sampler/capture.c \
	src/sampler/capture.h \
	src/sampler/crash.c \
	src/sampler/dump.c \
	src/sampler/dump.h \
	src/sampler/dump_tasks.c \
	src/sampler/family.c \
	src/sampler/family.h \
	src/sampler/follower.c \
	src/sampler/follower.h \
	src/sampler/inspection.c \
	src/sampler/inspection.h \
	src/sampler/job.c \
	src/sampler/job.h \
	src/sampler/launch.c \
	src/sampler/match.c \
	src/sampler/metronome.c \
	src/sampler/metronome.h \
	src/sampler/naming.c \
	src/sampler/naming.h \
	src/sampler/progress.c \
	src/sampler/retake.c \
	src/sampler/roll_call.c \
	src/sampler/roll_call.h \
	src/sampler/sampler.c \
	src/sampler/stall.c \
	src/sampler/subject.c \
	src/sampler/subject.h \
	src/sampler/tracked.c \
	src/sampler/tracked.h \
	src/sampler/tracked_names.c \
	src/sampler/weave.c \
	src/sampler/weave.h \
	src/target/atlas.c \
	src/target/atlas.h \
	src/target/census.c \
	src/target/context_x86_64.c \
	src/target/core.c \
	src/target/core.h \
	src/target/core_files.c \
	src/target/core_memory.c \
	src/target/core_notes.c \
	src/target/denial.c \
	src/target/denial.h \
	src/target/descriptors.c \
	src/target/details.c \
	src/target/file_locks.c \
	src/target/files.c \
	src/target/hold.c \
	src/target/link.c \
	src/target/link.h \
	src/target/lwp.c \
	src/target/machine.h \
	src/target/machine_x86_64.c \
	src/target/memory.c \
	src/target/netlink.c \
	src/target/netlink.h \
	src/target/page_cache.c \
	src/target/process.c \
	src/target/process.h \
	src/target/procfs.c \
	src/target/procfs.h \
	src/target/root.c \
	src/target/root.h \
	src/target/sockets.c \
	src/target/still.c \
	src/target/taskstats.c \
	src/target/tracer.c \
	src/target/tripwire.c \
	src/target/ward.c \
	src/target/ward.h \
	src/target/watcher.c \
	src/tui/board.c \
	src/tui/board.h \
	src/tui/description.c \
	src/tui/description.h \
	src/tui/feed.c \
	src/tui/feed.h \
	src/tui/flame.c \
	src/tui/flame.h \
	src/tui/function_page.c \
	src/tui/function_page.h \
	src/tui/keys.c \
	src/tui/keys.h \
	src/tui/paint.c \
	src/tui/paint.h \
	src/tui/paint_header.c \
	src/tui/paint_keys.c \
	src/tui/paint_profile.c \
	src/tui/paint_threads.c \
	src/tui/pen.c \
	src/tui/pen.h \
	src/tui/prompt.c \
	src/tui/telling.c \
	src/tui/telling.h \
	src/tui/terminal.c \
	src/tui/terminal.h \
	src/tui/thread_page.c \
	src/tui/thread_page.h \
	src/tui/transcript.c \
	src/tui/transcript.h \
	src/tui/tui.c \
	src/wait/calls_x86_64.c \
	src/wait/futex.c \
	src/wait/inference.c \
	src/wait/interpreter.c \
	src/wait/look.c \
	src/wait/look.h \
	src/wait/owners.c \
	src/wait/peers.c

# The flame graph's script, as a C string.
flamegraph_script.inc: $(srcdir)/src/format/flamegraph.js
	$(AM_V_GEN)sed 's/[\\"?]/\\&/g; s/.*/"&\\n"/' $(srcdir)/src/format/flamegraph.js >$@

# The names of the system calls, by number.
call_names.inc:
	$(AM_V_GEN)echo '#include <sys/syscall.h>' | $(CC) $(CPPFLAGS) -E -dM - | \
		sed -n 's/^#define __NR_\([a-z0-9_]*\) \([0-9]*\)$$/[\2] = "\1",/p' | sort >$@

# Those that this machine knows, compiled. infocmp comes with ncurses.
TERMINALS = xterm xterm-256color screen screen-256color tmux tmux-256color linux vt100
terminals.inc:
	$(AM_V_GEN)for name in $(TERMINALS); do \
		infocmp -x -0 -q -Q2 $$name 2>/dev/null | sed -n "s/^b64:.*/{\"$$name\", \"&\"},/p"; \
	done >$@

BUILT_SOURCES = flamegraph_script.inc call_names.inc terminals.inc
CLEANFILES = $(BUILT_SOURCES) $(EXTRA_PROGRAMS)

# Made on request. It needs no file of the machine that it is copied to.
EXTRA_PROGRAMS = lwpstack-static
lwpstack_static_SOURCES = $(lwpstack_SOURCES)
lwpstack_static_LDFLAGS = -static -s
lwpstack_static_LDADD = liblwpstack.a $(STATIC_LIBS)

dist_man_MANS = man/lwpstack.1 man/lwpstack-top.1 man/lwpstack.5 man/lwpstack-json.5

bashdir = $(datadir)/bash-completion/completions
dist_bash_DATA = packaging/bash/lwpstack
zshdir = $(datadir)/zsh/site-functions
dist_zsh_DATA = packaging/zsh/_lwpstack

EXTRA_DIST = README.md .gitignore docs scripts .ci .clang-format .clang-tidy .flake8 \
	tests/bench tests/data tests/programs tests/scenes tests/support tests/pytest.ini \
	tests/fuzz/__main__.py tests/soak packaging/debian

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
	tests/unit/board.c \
	tests/unit/job.c \
	tests/unit/job.h \
	tests/unit/ledger.c \
	tests/unit/main.c \
	tests/unit/model.c \
	tests/unit/native.c \
	tests/unit/properties.c \
	tests/unit/python.c \
	tests/unit/sampler.c \
	tests/unit/target.c \
	tests/unit/unit.h

fuzzer_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/src
fuzzer_LDFLAGS = -fsanitize=fuzzer -Wl,--wrap=tracer_run,--wrap=target_read,--wrap=openat \
	-Wl,--wrap=page_cache_read,--wrap=procfs_read,--wrap=procfs_read_path \
	-Wl,--wrap=tracer_set_limit
fuzzer_SOURCES = \
	tests/fuzz/files.c \
	tests/fuzz/fuzz.h \
	tests/fuzz/interpreter.c \
	tests/fuzz/main.c \
	tests/fuzz/procfs.c \
	tests/fuzz/tables.c

check-local: lwpstack $(check_PROGRAMS)
if HAVE_CMOCKA
	./unit-tests
else
	@echo "cmocka is missing, so the unit tests are skipped"; test -z "$$CI"
endif
	LWPSTACK=lwpstack $(PYTHON) -B -m pytest $(srcdir)/tests $(PYTEST_ARGUMENTS)

bench: lwpstack
	LWPSTACK=$(abs_builddir)/lwpstack $(srcdir)/scripts/bench $(BENCH)

soak: lwpstack
	cd $(srcdir)/tests && LWPSTACK=$(abs_builddir)/lwpstack $(PYTHON) -B -m soak

.PHONY: bench soak
