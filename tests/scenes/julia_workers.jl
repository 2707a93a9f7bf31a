# For `julia -p 3`: one worker is stuck, and the master waits for it.
using Distributed

@everywhere @noinline function load_batch(id)
    id == 3 && Libc.systemsleep(3600)
    return id
end

results = [remotecall(load_batch, id, id) for id in workers() if id != 3]
foreach(fetch, results)
stuck = remotecall_fetch(getpid, 3)
result = remotecall(load_batch, 3, 3)
println("ready\n", stuck)
flush(stdout)
fetch(result)
