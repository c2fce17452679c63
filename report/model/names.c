/* Display names of modules, threads and recordings. */
#include "common/base/text.h"
#include "report/model/model.h"

/* The main file of every package has the same name, so it includes its directory. */
static const char *get_script_name(const char *path)
{
    static const char *const package_files[] = {"__init__.py", "__main__.py", "init.lua"};
    const char *name = path_get_basename(path);
    if (name == path || !text_starts_with_any(name, package_files, COUNT_OF(package_files)))
        return name;
    for (name--; name > path && name[-1] != '/'; name--) {
    }
    return name;
}

const char *model_get_module_name(const struct model *model, module_id id)
{
    const struct module *module = &model->profile.modules.items[id];
    const char *path = model_get_string(model, module->path);
    if (module->role == ROLE_SCRIPT)
        return get_script_name(path);
    return module->kind == MODULE_MARKER ? "" : path_get_basename(path);
}

const char *model_get_function_module(const struct model *model, function_id function)
{
    return model_get_module_name(model, model->profile.functions.items[function].module);
}

const char *model_get_thread_name(const struct model *model, thread_id id)
{
    const struct thread *thread = &model->profile.threads.items[id];
    return model_get_string(model, thread->name ? thread->name : thread->process_name);
}

const char *model_get_process_label(const struct model *model, thread_id id)
{
    const struct thread *thread = &model->profile.threads.items[id];
    return model_get_string(model,
                            thread->process_title ? thread->process_title : thread->process_name);
}

const char *model_get_title(const struct model *model)
{
    const struct recording *first = model->profile.recordings.items;
    return model_get_string(model, first->command ? first->command : first->path);
}
