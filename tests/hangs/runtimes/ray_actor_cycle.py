r"""One actor waits in ray.get for another, which waits in ray.get for the first.

python: ml
verdict: summary
says: Ray actor Trainer.step .* › ray.get
says: Ray actor Server.push .* › ray.get
says: waits for the result of a Ray task
entries: 4
"""
import ray

ray.init(num_cpus=2, _node_ip_address="127.0.0.1", include_dashboard=False,
         object_store_memory=100 * 2**20, log_to_driver=False)


@ray.remote(num_cpus=0)
class Trainer:
    def step(self, server, me):
        return ray.get(server.push.remote(me))

    def version(self):
        return 1


@ray.remote(num_cpus=0)
class Server:
    def push(self, trainer):
        return ray.get(trainer.version.remote())

    def is_up(self):
        return True


trainer, server = Trainer.remote(), Server.remote()
ray.get([trainer.version.remote(), server.is_up.remote()])
print("ready", flush=True)
ray.get(trainer.step.remote(server, trainer))
