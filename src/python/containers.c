/* Going through dicts, sets and the attributes of instances. */
#include "interpreter.h"

/* No more of a table is looked through. */
#define MAX_SLOTS ((uint64_t)1 << 22)
#define KEYS_OF_ANY_TYPE 0

static struct items items_of_keys(struct object keys, struct object values)
{
    const struct layout *layout = &keys.interpreter->layout;
    struct items items = {
        .values = values, .split = !values.failed, .entry_size = 3 * WORD, .key_offset = WORD};
    uint64_t index_size = 0, slots = object_pointer(&keys, layout->keys_size);
    items.count =
        layout->dicts == DICTS_HAVE_KEYS ? slots : object_pointer(&keys, layout->keys_count);
    if (layout->dicts == DICTS_HAVE_INDEX)
        index_size = slots * (slots <= UINT8_MAX ? 1 : slots <= UINT16_MAX ? 2 : 4);
    if (layout->dicts == DICTS_HAVE_KINDS)
        index_size = UINT64_C(1) << (slots & 0x3f);
    if (layout->dicts == DICTS_HAVE_KINDS &&
        object_field(&keys, layout->keys_kind, 1) != KEYS_OF_ANY_TYPE) {
        items.entry_size = 2 * WORD;
        items.key_offset = 0;
    }
    items.entries = keys;
    items.entries.address += (uint64_t)layout->keys_data + index_size;
    items.values.address += (uint64_t)layout->values_items;
    return items;
}

struct items items_of_dict(struct object dict)
{
    const struct layout *layout = &dict.interpreter->layout;
    dict.failed |= !(object_flags(dict) & TYPE_IS_DICT);
    struct object keys = object_follow(&dict, layout->dict_keys);
    if (layout->dicts != DICTS_HAVE_TABLE)
        return items_of_keys(keys, object_follow(&dict, layout->dict_values));
    return (struct items){.entries = keys,
                          .entry_size = 3 * WORD,
                          .key_offset = WORD,
                          .count = object_pointer(&dict, layout->dict_mask) + 1};
}

struct items items_of_set(struct object set)
{
    const struct layout *layout = &set.interpreter->layout;
    set.failed |= !object_is(set, "set") && !object_is(set, "frozenset");
    return (struct items){.entries = object_follow(&set, layout->set_table),
                          .of_set = true,
                          .entry_size = 2 * WORD,
                          .key_offset = (size_t)layout->set_key,
                          .count = object_pointer(&set, layout->set_mask) + 1};
}

/* The values that stand in for a dict, or a failed object. */
static struct object loose_values(struct object instance, struct object *type, uint64_t flags)
{
    const struct layout *layout = &instance.interpreter->layout;
    if (layout->attributes == ATTRIBUTES_BESIDE_DICT)
        return object_follow(&instance, layout->object_dict - WORD);
    remote_addr word = object_pointer(&instance, layout->object_dict);
    if (layout->attributes == ATTRIBUTES_OR_DICT)
        return object_at(instance.interpreter, word & 1 ? word + 1 : 0);
    struct object values =
        object_at(instance.interpreter, instance.address + object_pointer(type, layout->type_size));
    values.failed |=
        !(flags & TYPE_HAS_INLINE_VALUES) || !object_field(&values, layout->values_valid, 1);
    return values;
}

struct items items_of_attributes(struct object instance)
{
    const struct layout *layout = &instance.interpreter->layout;
    uint64_t flags = object_flags(instance);
    struct object type = object_follow(&instance, layout->object_type);
    if (layout->attributes == ATTRIBUTES_IN_DICT || !(flags & TYPE_MANAGES_DICT)) {
        int64_t offset = (int64_t)object_pointer(&type, layout->type_dict_offset);
        instance.failed |= !flags || offset <= 0;
        return items_of_dict(object_follow(&instance, offset));
    }
    struct object values = loose_values(instance, &type, flags);
    if (values.failed)
        return items_of_dict(object_follow(&instance, layout->object_dict));
    struct items items = items_of_keys(object_follow(&type, layout->type_keys), values);
    /* The keys are shared, and may have grown past what this instance has room for. */
    if (layout->attributes == ATTRIBUTES_INLINE)
        items.count = min_u64(items.count, object_field(&values, 0, 1));
    return items;
}

/* What is left in a set where a member was. */
static bool is_dummy(struct object *entries, int64_t at, const struct items *items)
{
    if (object_pointer(entries, at + WORD - (int64_t)items->key_offset) == UINT64_MAX)
        return true;
    /* Before 3.5 it keeps its hash, and only its type or its text gives it away. */
    struct object key = items->key;
    return key.interpreter->layout.dicts <= DICTS_HAVE_KEYS &&
           (object_is(key, "<dummy key> type") ||
            (object_flags(key) & TYPE_IS_BYTES &&
             text_equal(object_text(&key, true), "<dummy key>")));
}

bool items_next(struct items *items)
{
    while (items->at < min_u64(items->count, MAX_SLOTS) && !items->entries.failed) {
        uint64_t index = items->at++;
        int64_t at = (int64_t)(index * items->entry_size);
        items->key = object_follow(&items->entries, at + (int64_t)items->key_offset);
        if (items->key.failed)
            continue;
        if (items->of_set && !is_dummy(&items->entries, at, items))
            return true;
        if (items->of_set)
            continue;
        items->value = items->split
                           ? object_follow(&items->values, (int64_t)index * WORD)
                           : object_follow(&items->entries, at + (int64_t)items->key_offset + WORD);
        if (!items->value.failed)
            return true;
    }
    return false;
}

struct object items_find(struct items items, const char *key)
{
    while (items_next(&items)) {
        if (text_object_is(items.key, key))
            return items.value;
    }
    return object_at(items.entries.interpreter, 0);
}

struct object module_global(struct object interp, const char *module, const char *name)
{
    const struct layout *layout = &interp.interpreter->layout;
    struct object found =
        items_find(items_of_dict(object_follow(&interp, layout->interp_modules)), module);
    return items_find(items_of_dict(object_follow(&found, layout->object_body)), name);
}
