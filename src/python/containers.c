/* Iterates over dicts, sets, sequences and the attributes of instances. */
#include "interpreter.h"

/* Slots of a hash table beyond this many are ignored. */
#define MAX_TABLE_SLOTS ((uint64_t)1 << 22)
/* The dk_kind of a keys object whose keys may have any type. Only its entries store a hash. */
#define DICT_KEYS_GENERAL 0

/* The size in bytes of each element of a dict's index, from 3.6 to 3.10. */
static uint64_t index_width(uint64_t slots)
{
    if (slots <= UINT8_MAX)
        return 1;
    return slots <= UINT16_MAX ? 2 : 4;
}

/* Iterates over a PyDictKeysObject. `values` is the array of values of a split dict, and otherwise
 * a failed object. An entry has three words (hash, key, value), or only the last two. */
static struct container_iter iter_keys(struct object keys, struct object values)
{
    const struct layout *layout = &keys.interpreter->layout;
    struct container_iter iter = {.values = values,
                                  .split = !values.failed,
                                  .entry_size = 3 * WORD_SIZE,
                                  .key_offset = WORD_SIZE};
    uint64_t index_size = 0, slots = object_pointer(&keys, layout->keys_size);
    iter.count =
        layout->dicts == DICTS_HAVE_KEYS ? slots : object_pointer(&keys, layout->keys_count);
    if (layout->dicts == DICTS_HAVE_INDEX)
        index_size = slots * index_width(slots);
    /* From 3.11, the low byte of `slots` is the base-2 logarithm of the index's size in bytes. */
    if (layout->dicts == DICTS_HAVE_KINDS)
        index_size = UINT64_C(1) << (slots & 0x3f);
    if (layout->dicts == DICTS_HAVE_KINDS &&
        object_field(&keys, layout->keys_kind, 1) != DICT_KEYS_GENERAL) {
        iter.entry_size = 2 * WORD_SIZE;
        iter.key_offset = 0;
    }
    iter.entries = keys;
    iter.entries.address += (uint64_t)layout->keys_data + index_size;
    iter.values.address += (uint64_t)layout->values_items;
    return iter;
}

struct container_iter container_iter_dict(struct object dict)
{
    const struct layout *layout = &dict.interpreter->layout;
    dict.failed |= !(object_type_flags(dict) & TPFLAGS_DICT_SUBCLASS);
    struct object keys = object_follow(&dict, layout->dict_keys);
    if (layout->dicts != DICTS_HAVE_TABLE)
        return iter_keys(keys, object_follow(&dict, layout->dict_values));
    return (struct container_iter){.entries = keys,
                                   .entry_size = 3 * WORD_SIZE,
                                   .key_offset = WORD_SIZE,
                                   .count = object_pointer(&dict, layout->dict_mask) + 1};
}

struct container_iter container_iter_set(struct object set)
{
    const struct layout *layout = &set.interpreter->layout;
    set.failed |= !object_is_builtin(set, "set") && !object_is_builtin(set, "frozenset");
    return (struct container_iter){.entries = object_follow(&set, layout->set_table),
                                   .is_set = true,
                                   .entry_size = 2 * WORD_SIZE,
                                   .key_offset = (size_t)layout->set_key,
                                   .count = object_pointer(&set, layout->set_mask) + 1};
}

/* From 3.11: the array of attribute values that an instance has in place of a dict. Returns a
 * failed object if it has none. */
static struct object instance_values(struct object instance, struct object *type, uint64_t flags)
{
    const struct layout *layout = &instance.interpreter->layout;
    if (layout->attributes == ATTRIBUTES_BESIDE_DICT)
        return object_follow(&instance, layout->object_dict - WORD_SIZE);
    remote_addr word = object_pointer(&instance, layout->object_dict);
    if (layout->attributes == ATTRIBUTES_OR_DICT)
        return object_at(instance.interpreter, word & 1 ? word + 1 : 0);
    struct object values = object_at(
        instance.interpreter, instance.address + object_pointer(type, layout->type_basicsize));
    values.failed |=
        !(flags & TPFLAGS_INLINE_VALUES) || !object_field(&values, layout->values_valid, 1);
    return values;
}

struct container_iter container_iter_attributes(struct object instance)
{
    const struct layout *layout = &instance.interpreter->layout;
    uint64_t flags = object_type_flags(instance);
    struct object type = object_follow(&instance, layout->object_type);
    /* An instance of one of 2.7's old-style classes has its class and then its dict. */
    if (!layout->has_unicode && object_is_builtin(instance, "instance"))
        return container_iter_dict(object_follow(&instance, layout->object_body + WORD_SIZE));
    if (layout->attributes == ATTRIBUTES_IN_DICT || !(flags & TPFLAGS_MANAGED_DICT)) {
        int64_t offset = (int64_t)object_pointer(&type, layout->type_dict_offset);
        instance.failed |= !flags || offset <= 0;
        return container_iter_dict(object_follow(&instance, offset));
    }
    struct object values = instance_values(instance, &type, flags);
    if (values.failed)
        return container_iter_dict(object_follow(&instance, layout->object_dict));
    struct container_iter iter = iter_keys(object_follow(&type, layout->type_cached_keys), values);
    /* The keys are shared with other instances, and may have grown past the capacity of this one's
     * values, which is in their first byte. */
    if (layout->attributes == ATTRIBUTES_INLINE)
        iter.count = min_u64(iter.count, object_field(&values, 0, 1));
    return iter;
}

/* Whether a set's entry is the dummy that marks a removed member. From 3.5 its hash is -1. */
static bool is_dummy(struct object *entries, int64_t offset, const struct container_iter *iter)
{
    if (object_pointer(entries, offset + WORD_SIZE - (int64_t)iter->key_offset) == UINT64_MAX)
        return true;
    /* Before 3.5 the entry keeps its hash, and only the type or the text of its key tells. */
    struct object key = iter->key;
    return key.interpreter->layout.dicts <= DICTS_HAVE_KEYS &&
           (object_is_builtin(key, "<dummy key> type") ||
            (object_type_flags(key) & TPFLAGS_BYTES_SUBCLASS &&
             text_equal(object_text(&key, true), "<dummy key>")));
}

bool container_next(struct container_iter *iter)
{
    while (iter->next_index < min_u64(iter->count, MAX_TABLE_SLOTS) && !iter->entries.failed) {
        uint64_t index = iter->next_index++;
        int64_t offset = (int64_t)(index * iter->entry_size);
        iter->key = object_follow(&iter->entries, offset + (int64_t)iter->key_offset);
        if (iter->key.failed)
            continue;
        if (iter->is_set && !is_dummy(&iter->entries, offset, iter))
            return true;
        if (iter->is_set)
            continue;
        iter->value = iter->split ? object_follow(&iter->values, (int64_t)index * WORD_SIZE)
                                  : object_follow(&iter->entries,
                                                  offset + (int64_t)iter->key_offset + WORD_SIZE);
        if (!iter->value.failed)
            return true;
    }
    return false;
}

struct object container_find(struct container_iter iter, const char *key)
{
    while (container_next(&iter)) {
        if (object_text_equals(iter.key, key))
            return iter.value;
    }
    return object_at(iter.entries.interpreter, 0);
}

struct object object_attribute(struct object instance, const char *name)
{
    struct object value = container_find(container_iter_attributes(instance), name);
    return value.failed ? object_slot(instance, name) : value;
}

static void add_items(object_list *items, struct object array, int64_t first, int64_t end,
                      size_t limit)
{
    for (int64_t i = first; i < end && items->count < limit && !array.failed; i++)
        *LIST_PUSH(array.interpreter->read_arena, items) = object_follow(&array, i * WORD_SIZE);
}

/* A deque is a list of blocks. Its fields are the first and the last block, and the indexes of the
 * first and the last item in them. The link to the next block follows a block's items. */
static void add_deque_items(object_list *items, struct object deque, size_t limit)
{
    const struct layout *layout = &deque.interpreter->layout;
    int64_t fields = layout->object_body + (layout->has_unicode ? WORD_SIZE : 0);
    int64_t start = layout->has_unicode ? 1 : 0;
    int64_t block_length = layout->has_unicode && layout->minor >= 5 ? 64 : 62;
    struct object block = object_follow(&deque, fields);
    remote_addr last_block = object_pointer(&deque, fields + WORD_SIZE);
    int64_t first = object_int(&deque, fields + 2 * WORD_SIZE);
    int64_t last = object_int(&deque, fields + 3 * WORD_SIZE);
    for (size_t blocks = 0; !block.failed && blocks < limit && items->count < limit; blocks++) {
        bool is_last = block.address == last_block;
        add_items(items, block, start + first, start + (is_last ? last + 1 : block_length), limit);
        if (is_last)
            break;
        block = object_follow(&block, (start + block_length) * WORD_SIZE);
        first = 0;
    }
}

/* From 3.13 a SimpleQueue has a ring buffer, with these words after a flag: the index to put at,
 * the index to get from, the array, its capacity and the number of items. */
static void add_ring_items(object_list *items, struct object queue, size_t limit)
{
    int64_t fields = queue.interpreter->layout.object_body + WORD_SIZE;
    int64_t first = object_int(&queue, fields + WORD_SIZE);
    struct object array = object_follow(&queue, fields + 2 * WORD_SIZE);
    int64_t capacity = object_int(&queue, fields + 3 * WORD_SIZE);
    int64_t end = first + object_int(&queue, fields + 4 * WORD_SIZE);
    add_items(items, array, first, min_i64(end, capacity), limit);
    add_items(items, array, 0, end - capacity, limit);
}

object_list container_items(struct object sequence, size_t limit)
{
    const struct layout *layout = &sequence.interpreter->layout;
    object_list items = {0};
    const char *type = object_type_name(sequence);
    if (text_equal(type, "_queue.SimpleQueue")) {
        /* Before 3.13, its third field is a list. */
        struct object list = object_follow(&sequence, layout->object_body + 2 * WORD_SIZE);
        if (object_is_builtin(list, "list"))
            sequence = list;
        else
            add_ring_items(&items, sequence, limit);
    }
    int64_t count = (int64_t)object_pointer(&sequence, layout->object_size);
    int64_t tuple_start = layout->tuple_items / WORD_SIZE;
    if (object_is_builtin(sequence, "list"))
        add_items(&items, object_follow(&sequence, layout->list_items), 0, count, limit);
    else if (object_is_builtin(sequence, "tuple"))
        add_items(&items, sequence, tuple_start, tuple_start + min_i64(count, INT32_MAX), limit);
    else if (text_equal(type, "collections.deque"))
        add_deque_items(&items, sequence, limit);
    return items;
}

object_list container_values(struct object container, size_t limit)
{
    object_list values = container_items(container, limit);
    struct container_iter iter = object_type_flags(container) & TPFLAGS_DICT_SUBCLASS
                                     ? container_iter_dict(container)
                                     : container_iter_set(container);
    while (values.count < limit && container_next(&iter))
        *LIST_PUSH(container.interpreter->read_arena, &values) =
            iter.is_set ? iter.key : iter.value;
    return values;
}
