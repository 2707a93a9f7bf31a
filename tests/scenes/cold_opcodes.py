"""One thread in each of many opcodes that optimised builds move to the eval loop's cold part."""
from common import park, say, start

STATEMENTS = ["it @ 1", "it @= 1", "it **= 1", "it >>= 1", "it ^= 1", "it //= 1", "it %= 1", "+it",
              "~it", "del it.name", "del it[0]", "[*it]", "{**it}", "dict(**it, **it)", "f'{it!a}'",
              "assert it", "a, *b = it", "{*it}"]


def stay(*_):
    park()


class Slow:
    pass


for name in ("matmul imatmul ipow irshift ixor ifloordiv imod pos invert delattr delitem iter repr "
             "bool").split():
    setattr(Slow, "__%s__" % name, stay)
Slow.keys = stay

for statement in STATEMENTS:
    space = {}
    exec("def rare(it): " + statement, space)
    start(space["rare"], Slow())
say("ready")
park()
