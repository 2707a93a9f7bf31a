/* Converts what --details collects to JSON and back. */
#include "json_parts.h"

static json_t *limit_value(const struct limit *limit)
{
    json_t *value = json_object();
    jsonv_set_text(value, "name", limit->name);
    if (limit->soft >= 0)
        jsonv_set(value, "soft", json_integer(limit->soft));
    if (limit->hard >= 0)
        jsonv_set(value, "hard", json_integer(limit->hard));
    jsonv_set_text(value, "unit", limit->unit);
    return value;
}

json_t *jsonv_details(const struct details *details)
{
    json_t *value = json_object(), *limits = json_array(), *files = json_array(),
           *modules = json_array();
    jsonv_set_text(value, "cwd", details->directory);
    jsonv_set(value, "memory",
              json_pack("{s:I,s:I,s:I,s:I}", "resident", (json_int_t)details->resident, "peak",
                        (json_int_t)details->peak, "mapped", (json_int_t)details->mapped, "swapped",
                        (json_int_t)details->swapped));
    FOR_EACH (limit, &details->limits)
        json_array_append_new(limits, limit_value(limit));
    FOR_EACH (file, &details->files)
        json_array_append_new(
            files, json_pack("{s:i,s:o}", "fd", file->fd, "name", jsonv_text(file->name)));
    FOR_EACH (module, &details->modules) {
        json_t *item = json_object();
        jsonv_set_text(item, "path", module->path);
        jsonv_set_text(item, "build_id", module->build_id);
        jsonv_set_hex(item, "bias", module->bias);
        json_array_append_new(modules, item);
    }
    jsonv_set(value, "limits", limits);
    jsonv_set(value, "files", files);
    jsonv_set(value, "modules", modules);
    return value;
}

const struct details *jsonv_read_details(const json_t *value, struct arena *arena)
{
    if (!json_is_object(value))
        return NULL;
    const json_t *memory = json_object_get(value, "memory"), *item;
    size_t index;
    struct details *details = arena_reserve(arena, sizeof(*details));
    *details = (struct details){
        .directory = jsonv_get_text(value, "cwd"),
        .resident = (uint64_t)jsonv_get_number_or_zero(memory, "resident", INT64_MAX),
        .peak = (uint64_t)jsonv_get_number_or_zero(memory, "peak", INT64_MAX),
        .mapped = (uint64_t)jsonv_get_number_or_zero(memory, "mapped", INT64_MAX),
        .swapped = (uint64_t)jsonv_get_number_or_zero(memory, "swapped", INT64_MAX),
    };
    json_array_foreach (json_object_get(value, "limits"), index, item)
        *LIST_PUSH(arena, &details->limits) = (struct limit){
            .name = jsonv_get_text(item, "name") ?: "?",
            .unit = jsonv_get_text(item, "unit"),
            .soft = jsonv_get_number(item, "soft", INT64_MAX),
            .hard = jsonv_get_number(item, "hard", INT64_MAX),
        };
    json_array_foreach (json_object_get(value, "files"), index, item)
        *LIST_PUSH(arena, &details->files) = (struct open_file){
            .fd = jsonv_get_int(item, "fd"),
            .name = jsonv_get_text(item, "name") ?: "?",
        };
    json_array_foreach (json_object_get(value, "modules"), index, item)
        *LIST_PUSH(arena, &details->modules) = (struct loaded_module){
            .path = jsonv_get_text(item, "path") ?: "?",
            .build_id = jsonv_get_text(item, "build_id"),
            .bias = jsonv_get_hex(item, "bias"),
        };
    return details;
}
