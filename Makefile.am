AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/include $(DEPS_CFLAGS)
# A plain char is signed on x86-64, and the flag makes it the same on every processor.
AM_CFLAGS = -std=gnu11 -pthread -fsigned-char -Wall -Wextra -Wshadow -Wformat=2 -Wmissing-prototypes \
	$(WERROR_CFLAGS) $(SANITIZER_FLAGS)
LDADD = liblwpstack.a $(DEPS_LIBS)

if FUZZING
noinst_PROGRAMS = fuzzer
else
bin_PROGRAMS = lwpstack
endif
noinst_LIBRARIES = liblwpstack.a

lwpstack_SOURCES = \
	src/cli/cli.h \
	src/cli/dump.c \
	src/cli/emergency_exit.c \
	src/cli/formats.c \
	src/cli/forward_signals.c \
	src/cli/group_signal_probe.c \
	src/cli/gzip_stream.c \
	src/cli/interruptible_write.c \
	src/cli/launch.c \
	src/cli/main.c \
	src/cli/match.c \
	src/cli/messages.c \
	src/cli/option_table.c \
	src/cli/option_table.h \
	src/cli/options.c \
	src/cli/output.c \
	src/cli/output_names.c \
	src/cli/pty_logger.c \
	src/cli/py_spy.c \
	src/cli/py_spy.h \
	src/cli/py_spy_options.c \
	src/cli/py_spy_paths.c \
	src/cli/quit_deadline.c \
	src/cli/record.c \
	src/cli/record_status.c \
	src/cli/recording_input.c \
	src/cli/recording_input.h \
	src/cli/report.c \
	src/cli/report_at.c \
	src/cli/report_dumps.c \
	src/cli/report_profile.c \
	src/cli/targets.c \
	src/cli/top.c \
	src/cli/watch.c

liblwpstack_a_SOURCES = \
	include/lwpstack/arch.h \
	include/lwpstack/arch_insn.h \
	include/lwpstack/arch_syscalls.h \
	include/lwpstack/base.h \
	include/lwpstack/base_address_table.h \
	include/lwpstack/base_ancestor.h \
	include/lwpstack/base_region.h \
	include/lwpstack/base_thread.h \
	include/lwpstack/base_watchdog.h \
	include/lwpstack/base_work_item.h \
	include/lwpstack/capture.h \
	include/lwpstack/diagnose.h \
	include/lwpstack/dump.h \
	include/lwpstack/format.h \
	include/lwpstack/format_py_spy.h \
	include/lwpstack/model.h \
	include/lwpstack/model_code.h \
	include/lwpstack/model_progress.h \
	include/lwpstack/model_source.h \
	include/lwpstack/model_ticks.h \
	include/lwpstack/model_view.h \
	include/lwpstack/native.h \
	include/lwpstack/present.h \
	include/lwpstack/procfs.h \
	include/lwpstack/profile.h \
	include/lwpstack/profile_costs.h \
	include/lwpstack/python.h \
	include/lwpstack/python_tasks.h \
	include/lwpstack/sampler.h \
	include/lwpstack/target.h \
	include/lwpstack/target_activity.h \
	include/lwpstack/target_elf.h \
	include/lwpstack/target_search.h \
	include/lwpstack/trace.h \
	include/lwpstack/trace_perf.h \
	include/lwpstack/trace_stop.h \
	include/lwpstack/trace_watcher.h \
	include/lwpstack/tui.h \
	include/lwpstack/wait.h \
	src/arch/syscall_names.c \
	src/base/address_table.c \
	src/base/ancestor.c \
	src/base/arena.c \
	src/base/clock.c \
	src/base/error.c \
	src/base/fd_close.c \
	src/base/hash_index.c \
	src/base/intern.c \
	src/base/packing.c \
	src/base/reader.c \
	src/base/seccomp.c \
	src/base/signal.c \
	src/base/text.c \
	src/base/thread.c \
	src/base/watchdog.c \
	src/base/work_item.c \
	src/capture/capture.c \
	src/capture/copy_thread.c \
	src/capture/copy_thread.h \
	src/capture/finish.c \
	src/capture/harm_log.c \
	src/capture/harm_log.h \
	src/capture/inferior.c \
	src/capture/interpreter_search.c \
	src/capture/long_calls.c \
	src/capture/long_calls.h \
	src/capture/merge_stacks.c \
	src/capture/perf_stack.c \
	src/capture/perf_stack.h \
	src/capture/rank.c \
	src/capture/recapture.c \
	src/capture/recapture.h \
	src/capture/restraints.c \
	src/capture/round_stops.c \
	src/capture/rounds.h \
	src/capture/sleeper_registers.c \
	src/capture/sleeper_registers.h \
	src/capture/state_owners.c \
	src/capture/state_owners.h \
	src/capture/stop_attempt.c \
	src/capture/stop_attempt.h \
	src/capture/stop_history.c \
	src/capture/stop_history.h \
	src/capture/stop_policy.c \
	src/capture/stop_policy.h \
	src/capture/stop_risk.c \
	src/capture/stop_risk.h \
	src/capture/symbolize.c \
	src/capture/symbolize.h \
	src/capture/task_capture.c \
	src/capture/thread_names.c \
	src/capture/variable_hash.c \
	src/capture/wait_passes.c \
	src/diagnose/advice.c \
	src/diagnose/crash_stall.c \
	src/diagnose/deadlock.c \
	src/diagnose/diagnose.c \
	src/diagnose/diagnosis.h \
	src/diagnose/finding_text.c \
	src/diagnose/odd_one_out.c \
	src/diagnose/process_index.c \
	src/diagnose/rank_evidence.c \
	src/diagnose/rank_findings.c \
	src/diagnose/rank_graph.c \
	src/diagnose/rank_graph.h \
	src/diagnose/rank_roles.c \
	src/diagnose/rank_text.c \
	src/diagnose/remote_peers.c \
	src/diagnose/summary.c \
	src/diagnose/summary_text.c \
	src/diagnose/suspended.c \
	src/diagnose/wait_chain.c \
	src/diagnose/wait_findings.c \
	src/diagnose/wait_diagram.c \
	src/dump/connections.c \
	src/dump/crash_cause.c \
	src/dump/job_dump.c \
	src/dump/job_dump.h \
	src/dump/neighbours.c \
	src/dump/process_dump.c \
	src/dump/process_dump.h \
	src/dump/progress_check.c \
	src/dump/rank_search.c src/dump/return_watch.c \
	src/dump/source_lines.c \
	src/dump/stall_detector.c \
	src/dump/stall_rule.c \
	src/dump/stall_rule.h \
	src/dump/task_dump.c \
	src/format/abrt.c \
	src/format/chrome_trace.c \
	src/format/definition_table.c \
	src/format/definition_table.h \
	src/format/dump_splitter.c \
	src/format/dump_splitter.h \
	src/format/flame_boxes.c \
	src/format/flame_boxes.h \
	src/format/flamegraph.c \
	src/format/folded.c \
	src/format/gdb.c \
	src/format/html_dump.c \
	src/format/html_packing.c \
	src/format/html_profile.c \
	src/format/html_profile.h \
	src/format/html_sources.c \
	src/format/html_stacks.c \
	src/format/html_timeline.c \
	src/format/input_file.c \
	src/format/input_file.h \
	src/format/json.c \
	src/format/json_details.c \
	src/format/json_parts.h \
	src/format/json_ranks.c \
	src/format/json_reader.c \
	src/format/json_value.h \
	src/format/json_value_read.c \
	src/format/json_value_write.c \
	src/format/json_wait.c \
	src/format/json_wrapped.c \
	src/format/label.c \
	src/format/label_accuracy.c \
	src/format/label_remarks.c \
	src/format/markup.c \
	src/format/markup.h \
	src/format/pprof.c \
	src/format/printer.c \
	src/format/printer.h \
	src/format/profile_printer.c \
	src/format/profile_printer.h \
	src/format/profile_summary.c \
	src/format/py_spy_dump.c \
	src/format/py_spy_frames.c \
	src/format/py_spy_frames.h \
	src/format/py_spy_profile.c \
	src/format/recording.h \
	src/format/recording_reader.c \
	src/format/recording_writer.c \
	src/format/source_finder.c \
	src/format/source_finder.h \
	src/format/speedscope.c \
	src/format/stack_definition.c \
	src/format/stack_definition.h \
	src/format/stack_lines.c \
	src/format/summary_changes.c \
	src/format/summary_lines.c \
	src/format/summary_loops.c \
	src/format/task_list.c \
	src/format/task_list.h \
	src/format/text.c \
	src/format/text_header.c \
	src/format/tree.c \
	src/model/activity.c \
	src/model/event_loops.c \
	src/model/frame.c \
	src/model/frame.h \
	src/model/known_calls.c \
	src/model/known_frames.c \
	src/model/location.c \
	src/model/origin.c \
	src/model/place.c \
	src/model/process_command.c \
	src/model/progress.c \
	src/model/purpose.c \
	src/model/purpose.h \
	src/model/sample_waits.c \
	src/model/snapshot.c \
	src/model/source_file.c \
	src/model/stack_table.c \
	src/model/stack_table_copy.c \
	src/model/task_activity.c \
	src/model/task_activity.h \
	src/model/ticks.c \
	src/model/view.c \
	src/native/cfi_signing.c \
	src/native/compiled_names.c \
	src/native/cython_lines.c \
	src/native/debug_file.c \
	src/native/demangle.c \
	src/native/dwarf_line.c \
	src/native/dwarf_line.h \
	src/native/dwarf_sections.c \
	src/native/dwarf_source.c \
	src/native/dwarf_split.c \
	src/native/dwarf_split.h \
	src/native/dynsym_from_memory.c \
	src/native/eh_frame_index.c \
	src/native/elf_file.c \
	src/native/elf_file.h \
	src/native/jit.c \
	src/native/jit.h \
	src/native/jit_gdb.c \
	src/native/jit_perf_map.c \
	src/native/loaded_images.c \
	src/native/loaded_images.h \
	src/native/method_table.c \
	src/native/module.h \
	src/native/module_check.c \
	src/native/module_files.c \
	src/native/modules.c \
	src/native/source_index.c \
	src/native/source_index.h \
	src/native/string_xrefs.c \
	src/native/symbol_search.c \
	src/native/symbols.c \
	src/native/unwind.c \
	src/native/unwind_cfi.c \
	src/native/unwind_guess.c \
	src/native/unwind_guess.h \
	src/native/unwind_link_register.c \
	src/native/unwind_memory.c \
	src/native/unwind_rules.c \
	src/native/unwind_scan.c \
	src/native/unwinder.h \
	src/present/call_text.c \
	src/present/location_text.c \
	src/present/member_text.c \
	src/present/process_ranges.c \
	src/present/recursion.c \
	src/present/state_text.c \
	src/present/thread_groups.c \
	src/present/wait_text.c \
	src/procfs/cgroups.c \
	src/procfs/descendants.c \
	src/procfs/file_locks.c \
	src/procfs/host_cache.c \
	src/procfs/host_cache.h \
	src/procfs/netlink.c \
	src/procfs/netlink.h \
	src/procfs/open_fds.c \
	src/procfs/open_in_root.c \
	src/procfs/permission_error.c \
	src/procfs/process_list.c \
	src/procfs/procfs.c \
	src/procfs/sock_diag.c \
	src/procfs/sockets.c \
	src/procfs/taskstats.c \
	src/profile/accounting.h \
	src/profile/call_tree.c \
	src/profile/comparison.c \
	src/profile/cpu_account.c \
	src/profile/frame_age.c \
	src/profile/frame_matching.c \
	src/profile/frame_matching.h \
	src/profile/function_totals.c \
	src/profile/idle_rows.c \
	src/profile/line_alignment.c \
	src/profile/line_alignment.h \
	src/profile/line_costs.c \
	src/profile/live_profile.c \
	src/profile/live_profile.h \
	src/profile/live_thread_table.c \
	src/profile/location_totals.c \
	src/profile/peers.c \
	src/profile/profile.c \
	src/profile/profile_labels.c \
	src/profile/profile_prune.c \
	src/profile/rates.c \
	src/profile/rates.h \
	src/profile/reduced_profile.c \
	src/profile/row_kinds.c \
	src/profile/row_selection.c \
	src/profile/thread_filter.c \
	src/profile/timeline.c \
	src/python/asyncio_future.c \
	src/python/asyncio_task.c \
	src/python/asyncio_task_list.c \
	src/python/borrowed_states.c \
	src/python/bundles.c \
	src/python/code_objects.c \
	src/python/containers.c \
	src/python/coroutine_chain.c \
	src/python/data_search.c \
	src/python/eval_functions.c \
	src/python/find_interpreter.c \
	src/python/frame_slots.c \
	src/python/frames.c \
	src/python/gevent_waits.c \
	src/python/gil.c \
	src/python/greenlet_search.c \
	src/python/greenlet_tasks.c \
	src/python/greenlets.c \
	src/python/greenlets.h \
	src/python/imports.c \
	src/python/interpreter.h \
	src/python/known_stacks.c \
	src/python/known_stacks.h \
	src/python/layout.c \
	src/python/layout.h \
	src/python/library_waits.c \
	src/python/line_table.c \
	src/python/line_table.h \
	src/python/locals.c \
	src/python/locks.c \
	src/python/loop_counters.c \
	src/python/object_search.c \
	src/python/objects.c \
	src/python/pools.c \
	src/python/pools.h \
	src/python/progress_words.c \
	src/python/reach.c \
	src/python/repr.c \
	src/python/running_stack.c \
	src/python/stack_vote.c \
	src/python/stack_vote.h \
	src/python/stdlib.c \
	src/python/task_blocks.c \
	src/python/task_deadlines.c \
	src/python/task_descriptor.c \
	src/python/task_owners.c \
	src/python/task_waits.c \
	src/python/tasks.c \
	src/python/tasks.h \
	src/python/thread_names.c \
	src/python/thread_states.c \
	src/python/torch.c \
	src/python/trio_tasks.c \
	src/python/types.c \
	src/python/variable_hash.c \
	src/python/with_blocks.c \
	src/sampler/exec_image.c \
	src/sampler/exec_image.h \
	src/sampler/live_waits.c \
	src/sampler/live_waits.h \
	src/sampler/priority.c \
	src/sampler/priority.h \
	src/sampler/program_facts.c \
	src/sampler/run_detector.c \
	src/sampler/run_detector.h \
	src/sampler/sampled_names.c \
	src/sampler/sampled_process.c \
	src/sampler/sampled_process.h \
	src/sampler/sampled_sources.c \
	src/sampler/sampled_tasks.c \
	src/sampler/sampled_tasks.h \
	src/sampler/sampled_thread.c \
	src/sampler/sampled_thread.h \
	src/sampler/sampler.c \
	src/sampler/short_bursts.c \
	src/sampler/tick_clock.c \
	src/sampler/tick_clock.h \
	src/target/backend.h \
	src/target/backends.c \
	src/target/code.c \
	src/target/core.c \
	src/target/core.h \
	src/target/core_file_search.c \
	src/target/core_files.c \
	src/target/core_link_map.c \
	src/target/core_memory.c \
	src/target/core_notes.c \
	src/target/cut_calls.c \
	src/target/elf_layout.c \
	src/target/first_page.c \
	src/target/heap_search.c \
	src/target/live_activity.c \
	src/target/live_details.c \
	src/target/live_files.c \
	src/target/live_memory.c \
	src/target/live_process.c \
	src/target/live_threads.c \
	src/target/mappings.c \
	src/target/membership.c \
	src/target/page_cache.c \
	src/target/saved_threads.c \
	src/target/sigframe.c \
	src/target/sleep_age.c \
	src/target/stale_sp.c \
	src/target/stop_effects.c \
	src/target/target.c \
	src/target/task_files.c \
	src/target/thread_pointer.c \
	src/target/thread_registers.c \
	src/trace/access_check.c \
	src/trace/call_repair.c \
	src/trace/call_repair.h \
	src/trace/call_table.c \
	src/trace/call_table.h \
	src/trace/call_timeout.c \
	src/trace/call_timeout.h \
	src/trace/eintr_repair.c \
	src/trace/eintr_repair.h \
	src/trace/fd_closer.c \
	src/trace/held_crash.c \
	src/trace/helper_thread.c \
	src/trace/hw_breakpoint.c \
	src/trace/perf_event.c \
	src/trace/perf_event.h \
	src/trace/perf_timer.c \
	src/trace/registers.c \
	src/trace/registers.h \
	src/trace/running_handlers.c \
	src/trace/running_handlers.h \
	src/trace/short_transfer.c \
	src/trace/short_transfer.h \
	src/trace/stop.c \
	src/trace/tracee.h \
	src/trace/tracee_facts.c \
	src/trace/tracee_facts.h \
	src/trace/tracee_signals.c \
	src/trace/tracee_signals.h \
	src/trace/tracer.c \
	src/trace/tracer.h \
	src/trace/tracer_wait.c \
	src/trace/wait_events.c \
	src/trace/wait_events.h \
	src/trace/watcher.c \
	src/trace/watcher_clients.c \
	src/trace/watcher_crashes.c \
	src/trace/watcher_protocol.c \
	src/trace/watcher_protocol.h \
	src/trace/watcher_tracees.c \
	src/trace/watcher_tracees.h \
	src/tui/crash_guard.c \
	src/tui/crash_guard.h \
	src/tui/flame_page.c \
	src/tui/flame_page.h \
	src/tui/function_page.c \
	src/tui/function_page.h \
	src/tui/job_status.c \
	src/tui/job_status.h \
	src/tui/line_writer.c \
	src/tui/line_writer.h \
	src/tui/output_page.c \
	src/tui/output_page.h \
	src/tui/page_helpers.c \
	src/tui/page_helpers.h \
	src/tui/paint.c \
	src/tui/paint.h \
	src/tui/paint_header.c \
	src/tui/paint_keys.c \
	src/tui/paint_profile.c \
	src/tui/paint_threads.c \
	src/tui/prompt.c \
	src/tui/sampling_thread.c \
	src/tui/sampling_thread.h \
	src/tui/terminal.c \
	src/tui/terminal.h \
	src/tui/terminfo_fallback.c \
	src/tui/terminfo_fallback.h \
	src/tui/thread_page.c \
	src/tui/thread_page.h \
	src/tui/tui.c \
	src/tui/ui_state.c \
	src/tui/ui_state.h \
	src/wait/bystanders.c \
	src/wait/descriptors.c \
	src/wait/gil_waits.c \
	src/wait/libc_locks.c \
	src/wait/lock_files.c \
	src/wait/native_guards.c \
	src/wait/own_process.c \
	src/wait/owner_list.c \
	src/wait/process_locks.c \
	src/wait/process_owners.c \
	src/wait/python_lock_owner.c \
	src/wait/python_waits.c \
	src/wait/rank_state.c \
	src/wait/signal_handlers.c \
	src/wait/syscalls.c \
	src/wait/task_waits.c \
	src/wait/wait_ages.c \
	src/wait/wait_scan.c \
	src/wait/wait_scan.h

if X86_64
liblwpstack_a_SOURCES += \
	src/arch/insn_x86_64.c \
	src/arch/libc_x86_64.c \
	src/arch/registers_x86_64.c \
	src/arch/sigframe_x86_64.c \
	src/python/layouts_x86_64.inc
endif
if AARCH64
liblwpstack_a_SOURCES += \
	src/arch/address_tracker_aarch64.c \
	src/arch/frame_analysis_aarch64.c \
	src/arch/insn_aarch64.c \
	src/arch/insn_aarch64.h \
	src/arch/libc_aarch64.c \
	src/arch/registers_aarch64.c \
	src/arch/sigframe_aarch64.c \
	src/python/layouts_aarch64.inc
endif

TO_C_STRING = LC_ALL=C sed 's/\r$$//; s/[\\"?]/\\&/g; s/.*/"&\\n"/'

# The scripts, styles and markup of the SVG and HTML formats, as rows of a table in C.
WEB_ASSETS = \
	src/format/tree_writers.h \
	src/format/web/change_views.js \
	src/format/web/cost_tables.js \
	src/format/web/dump_page.html \
	src/format/web/dump_page.js \
	src/format/web/flame_graph.css \
	src/format/web/flame_graph.js \
	src/format/web/flame_view.js \
	src/format/web/page.css \
	src/format/web/page.js \
	src/format/web/profile_model.js \
	src/format/web/profile_page.html \
	src/format/web/profile_page.js \
	src/format/web/source_view.js \
	src/format/web/svg_page.css \
	src/format/web/svg_page.js \
	src/format/web/timeline.js \
	src/format/web/wait_diagram.js
web_assets.inc: $(WEB_ASSETS)
	$(AM_V_GEN)for file in $(WEB_ASSETS); do \
		echo "{\"$${file##*/}\","; $(TO_C_STRING) $(srcdir)/$$file; echo '},'; \
	done >$@

# The names of the system calls, by number.
syscall_names.inc:
	$(AM_V_GEN)echo '#include <sys/syscall.h>' | $(CC) $(CPPFLAGS) -E -dM - | \
		sed -n 's/^#define __NR_\([a-z0-9_]*\) \([0-9]*\)$$/[\2] = "\1",/p' | sort >$@

# Those that this machine knows, compiled. infocmp comes with ncurses.
TERMINALS = xterm xterm-256color screen screen-256color tmux tmux-256color linux vt100
terminals.inc:
	$(AM_V_GEN)for name in $(TERMINALS); do \
		infocmp -x -0 -q -Q2 $$name 2>/dev/null | sed -n "s/^b64:.*/{\"$$name\", \"&\"},/p"; \
	done >$@

BUILT_SOURCES = web_assets.inc syscall_names.inc terminals.inc
CLEANFILES = $(BUILT_SOURCES) licence_notices.c licence_notices.txt $(EXTRA_PROGRAMS)

# Made on request. It needs no file of the machine that it is copied to.
EXTRA_PROGRAMS = lwpstack-static
lwpstack_static_SOURCES = $(lwpstack_SOURCES)
nodist_lwpstack_static_SOURCES = licence_notices.c
lwpstack_static_LDFLAGS = -static -s
lwpstack_static_LDADD = liblwpstack.a $(STATIC_LIBS)

# The text that the static program prints for --licenses. It has a section of its own, from which
# scripts/package can take it without running the program.
licence_notices.c: scripts/licence-notices Makefile
	$(AM_V_GEN)$(srcdir)/scripts/licence-notices $(CC) $(LDFLAGS) -static -pthread $(STATIC_LIBS) \
		$(LIBS) >licence_notices.txt
	$(AM_V_at){ echo '__attribute__((section(".licence_notices"))) const char licence_notices[] ='; \
		$(TO_C_STRING) licence_notices.txt; echo ';'; } >$@

dist_man_MANS = man/lwpstack.1 man/lwpstack-dump.1 man/lwpstack-record.1 man/lwpstack-report.1 \
	man/lwpstack-top.1 man/lwpstack-watch.1 man/lwpstack-py-spy.1 man/lwpstack.5 \
	man/lwpstack-json.5

bashdir = $(datadir)/bash-completion/completions
dist_bash_DATA = packaging/bash/lwpstack
zshdir = $(datadir)/zsh/site-functions
dist_zsh_DATA = packaging/zsh/_lwpstack

EXTRA_DIST = README.md .gitignore docs scripts .ci .clang-format .clang-tidy .flake8 \
	.eslintrc.json $(WEB_ASSETS) \
	tests/bench tests/data tests/hangs tests/programs tests/scenes tests/support tests/pytest.ini \
	tests/fuzz/__main__.py tests/guests tests/soak tests/cpython_suite packaging/debian \
	packaging/python pyproject.toml

dist-hook:
	cp $(srcdir)/tests/*.py $(distdir)/tests
	find $(distdir) -name __pycache__ -prune -exec chmod -R u+w {} \; -exec rm -r {} \;

if HAVE_CMOCKA
check_PROGRAMS = unit-tests
endif
unit_tests_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/src $(CMOCKA_CFLAGS)
unit_tests_LDADD = $(LDADD) $(CMOCKA_LIBS)
unit_tests_SOURCES = \
	tests/unit/activity.c \
	tests/unit/base.c \
	tests/unit/fake_job.c \
	tests/unit/fake_job.h \
	tests/unit/live_profile.c \
	tests/unit/main.c \
	tests/unit/model.c \
	tests/unit/native.c \
	tests/unit/procfs.c \
	tests/unit/progress.c \
	tests/unit/properties.c \
	tests/unit/python.c \
	tests/unit/sampler.c \
	tests/unit/stop_risk.c \
	tests/unit/ui_state.c \
	tests/unit/unit.h

fuzzer_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/src
fuzzer_LDFLAGS = -fsanitize=fuzzer -Wl,--wrap=tracer_run,--wrap=target_read,--wrap=openat \
	-Wl,--wrap=page_cache_read,--wrap=procfs_read,--wrap=procfs_read_path \
	-Wl,--wrap=tracer_set_timeout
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

bench: all
	LWPSTACK=$(abs_builddir)/lwpstack $(srcdir)/scripts/bench $(BENCH)

soak: all
	LWPSTACK=$(abs_builddir)/lwpstack $(srcdir)/scripts/soak $(SOAK)

cpython-suite: all
	LWPSTACK=$(abs_builddir)/lwpstack $(srcdir)/scripts/cpython-suite $(SUITE)

.PHONY: bench soak cpython-suite
