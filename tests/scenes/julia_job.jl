# Compiled functions that end in a call of C.
@noinline wait_in_c() = ccall(:pause, Cint, ()) + 1
@noinline solve_step(x) = wait_in_c() + x
@noinline simulate(x) = solve_step(x) * 2

precompile(simulate, (Int,))
println("ready")
flush(stdout)
simulate(length(ARGS))
