/* Reads types: their names, their bases and subclasses, and the slots of their instances. Names and
 * slots are cached for the read session. */
#include <string.h>

#include "interpreter.h"

#define MAX_BASES 32
#define MAX_SUBCLASSES 1000
#define MAX_SLOTS 200
#define MAX_MEMBERS 64
/* A PyMemberDef has a name, a type code, an offset, flags and a docstring. */
#define MEMBER_DEF_SIZE (5 * WORD_SIZE)
#define MEMBER_DEF_OFFSET (2 * WORD_SIZE)
#define MIN_OBJECT_ADDRESS 0x10000

/* One name of a class's __slots__. */
struct slot_member {
    const char *name;
    int64_t offset;
};

typedef LIST(struct slot_member) slot_member_list;

struct object object_type(struct object object)
{
    const struct layout *layout = &object.interpreter->layout;
    struct object type = object_follow(&object, layout->object_type);
    type.failed |= !address_may_be_object(type.address);
    /* A type whose name is cached has passed the check below. */
    if (type.failed || address_table_find(&object.interpreter->type_names, type.address))
        return type;
    struct object metatype = object_follow(&type, layout->object_type);
    metatype.failed |= !address_may_be_object(metatype.address);
    type.failed |= !(object_pointer(&metatype, layout->type_flags) & TPFLAGS_TYPE_SUBCLASS);
    return type;
}

uint64_t object_type_flags(struct object object)
{
    struct object type = object_type(object);
    return object_pointer(&type, object.interpreter->layout.type_flags);
}

static const char *type_name(struct object type)
{
    struct interpreter *interpreter = type.interpreter;
    const char *name = address_table_find(&interpreter->type_names, type.address);
    if (name || type.failed)
        return type.failed ? NULL : name;
    name = arena_strdup(interpreter->session_arena,
                        object_c_string(object_follow(&type, interpreter->layout.type_name)));
    if (name)
        address_table_add(&interpreter->type_names, type.address, name, interpreter->session_arena);
    return name;
}

const char *object_type_name(struct object object)
{
    return type_name(object_type(object));
}

bool object_is_builtin(struct object object, const char *name)
{
    return !(object_type_flags(object) & TPFLAGS_HEAPTYPE) &&
           text_equal(object_type_name(object), name);
}

bool object_is_none(struct object object)
{
    return object_is_builtin(object, "NoneType");
}

static struct object base_of(struct object type)
{
    return object_follow(&type, type.interpreter->layout.type_base);
}

bool object_has_class(struct object object, const char *name)
{
    struct object type = object_type(object);
    for (int depth = 0; depth < MAX_BASES && !type.failed; depth++, type = base_of(type)) {
        const char *full = type_name(type) ?: "", *dot = strrchr(full, '.');
        if (text_equal(full, name) || (dot && text_equal(dot + 1, name)))
            return true;
    }
    return false;
}

bool object_is_instance(struct object object, remote_addr wanted)
{
    struct object type = object_type(object);
    for (int depth = 0; depth < MAX_BASES && !type.failed; depth++, type = base_of(type)) {
        if (type.address == wanted)
            return true;
    }
    return false;
}

/* tp_subclasses has weak references: in a list on 2.7, and later as the values of a dict. */
address_list type_with_subclasses(struct object root)
{
    struct interpreter *interpreter = root.interpreter;
    address_list types = {0};
    if (object_type_flags(root) & TPFLAGS_TYPE_SUBCLASS)
        *LIST_PUSH(interpreter->read_arena, &types) = root.address;
    for (size_t i = 0; i < types.count && types.count < MAX_SUBCLASSES; i++) {
        struct object type = object_at(interpreter, types.items[i]);
        object_list references = container_values(
            object_follow(&type, interpreter->layout.type_subclasses), MAX_SUBCLASSES);
        FOR_EACH (reference, &references) {
            struct object subclass = object_follow(reference, interpreter->layout.object_body);
            if (object_type_flags(subclass) & TPFLAGS_TYPE_SUBCLASS &&
                !address_list_has(&types, subclass.address))
                *LIST_PUSH(interpreter->read_arena, &types) = subclass.address;
        }
    }
    return types;
}

static void add_slots(slot_member_list *slots, struct object type)
{
    struct interpreter *interpreter = type.interpreter;
    struct object members = object_follow(&type, interpreter->layout.type_members);
    for (int64_t at = 0; slots->count < MAX_SLOTS; at += MEMBER_DEF_SIZE) {
        const char *name = object_c_string(object_follow(&members, at));
        if (!name)
            return;
        *LIST_PUSH(interpreter->session_arena, slots) =
            (struct slot_member){.name = arena_strdup(interpreter->session_arena, name),
                                 .offset = object_int(&members, at + MEMBER_DEF_OFFSET)};
    }
}

static const slot_member_list *slots_of(struct object type)
{
    struct interpreter *interpreter = type.interpreter;
    const slot_member_list *known = address_table_find(&interpreter->type_slots, type.address);
    if (known)
        return known;
    slot_member_list *slots = arena_alloc(interpreter->session_arena, sizeof(*slots));
    address_table_add(&interpreter->type_slots, type.address, slots, interpreter->session_arena);
    for (int depth = 0; depth < MAX_BASES &&
                        object_pointer(&type, interpreter->layout.type_flags) & TPFLAGS_HEAPTYPE;
         depth++, type = base_of(type))
        add_slots(slots, type);
    return slots;
}

struct object object_slot(struct object instance, const char *name)
{
    struct object type = object_type(instance);
    if (type.failed)
        return object_at(instance.interpreter, 0);
    FOR_EACH (slot, slots_of(type)) {
        if (text_equal(slot->name, name))
            return object_follow(&instance, slot->offset);
    }
    return object_at(instance.interpreter, 0);
}

const char *object_slot_holding(struct object instance, remote_addr value)
{
    struct object type = object_type(instance);
    if (type.failed)
        return NULL;
    FOR_EACH (slot, slots_of(type)) {
        if (object_pointer(&instance, slot->offset) == value)
            return slot->name;
    }
    return NULL;
}

bool address_may_be_object(remote_addr address)
{
    return address >= MIN_OBJECT_ADDRESS && !(address >> arch.address_bits) &&
           address % sizeof(remote_addr) == 0;
}

object_list object_fields(struct object instance)
{
    struct interpreter *interpreter = instance.interpreter;
    const struct layout *layout = &interpreter->layout;
    struct object type = object_type(instance);
    int64_t end = min_i64(object_int(&type, layout->type_basicsize),
                          layout->object_body + MAX_MEMBERS * WORD_SIZE);
    object_list members = {0};
    for (int64_t offset = layout->object_body; offset + WORD_SIZE <= end; offset += WORD_SIZE) {
        struct object field = object_follow(&instance, offset);
        if (address_may_be_object(field.address) && object_type_flags(field))
            *LIST_PUSH(interpreter->read_arena, &members) = field;
    }
    return members;
}

object_list object_members(struct object instance)
{
    struct interpreter *interpreter = instance.interpreter;
    object_list members = object_fields(instance);
    struct container_iter attributes = container_iter_attributes(instance);
    while (members.count < MAX_MEMBERS && container_next(&attributes))
        *LIST_PUSH(interpreter->read_arena, &members) = attributes.value;
    return members;
}

struct object object_member_of_class(struct object instance, const char *name)
{
    object_list members = object_members(instance);
    FOR_EACH (member, &members) {
        if (object_has_class(*member, name))
            return *member;
    }
    return object_at(instance.interpreter, 0);
}
