/* Embeds CPython, and runs a script that calls back into C. */
#if __has_include(<Python.h>)
#include <Python.h>

static const char script[] = "import host, time\n"
                             "def update():\n"
                             "    host.simulate()\n"
                             "while time.process_time() < 0.3:\n"
                             "    update()\n";

static PyObject *simulate(PyObject *, PyObject *)
{
    for (volatile int i = 0; i < 1000000; i++) {
    }
    Py_RETURN_NONE;
}

static PyObject *create_module(void)
{
    static PyMethodDef methods[] = {{"simulate", simulate, METH_NOARGS, nullptr}, {}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "host", .m_methods = methods};
    return PyModule_Create(&module);
}

int main(void)
{
    PyImport_AppendInittab("host", create_module);
    Py_Initialize();
    return PyRun_SimpleString(script) != 0 || Py_FinalizeEx() != 0;
}
#endif
