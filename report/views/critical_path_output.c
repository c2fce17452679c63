#include "report/views/critical_path_output.h"

void critical_path_write_json(struct json *json, const struct model *model,
                              const critical_path *path)
{
    json_begin_array(json, "waited_for");
    array_for_each(link, path) {
        const struct thread *thread = &model->profile.threads.items[link->thread];
        json_begin_object(json, nullptr);
        json_write_string(json, "thread", model_get_thread_name(model, link->thread));
        json_write_count(json, "pid", thread->pid);
        json_write_count(json, "tid", thread->tid);
        json_write_string(json, "state", link->stack.count ? get_state_name(link->state) : nullptr);
        json_write_number(json, "ms", convert_ns_to_ms(link->to_ns - link->from_ns), 3);
        json_write_seconds(json, "start_seconds", link->from_ns);
        json_write_seconds(json, "end_seconds", link->to_ns);
        json_write_string(json, "system_call",
                          link->system_call ? model_get_string(model, link->system_call) : nullptr);
        json_write_string(json, "function",
                          link->function ? model_get_function_name(model, link->function)
                                         : nullptr);
        json_begin_array(json, "stack");
        array_for_each(function, &link->stack)
            json_write_string(json, nullptr, model_get_function_name(model, *function));
        json_end_array(json);
        json_write_bool(json, "exact", link->is_exact);
        json_end_object(json);
    }
    json_end_array(json);
}
