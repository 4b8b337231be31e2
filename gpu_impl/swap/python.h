// The little of Python's C API that is used. It is declared here, since Python's headers are often not installed.
#pragma once

extern "C" {
typedef struct _object PyObject;
int PyGILState_Ensure();
void PyGILState_Release(int state);
PyObject* PyEval_GetFrame();
PyObject* PyFrame_GetBack(PyObject* frame);
void Py_IncRef(PyObject* object);
void Py_DecRef(PyObject* object);
}

namespace opconform {

struct Gil {
  const int state = PyGILState_Ensure();
  ~Gil() { PyGILState_Release(state); }
};

// Needs the GIL. Returns whether the frame is among the callers of this thread's current one.
inline bool is_running(PyObject* frame) {
  PyObject* caller = PyEval_GetFrame();
  Py_IncRef(caller);
  while (caller && caller != frame) {
    PyObject* const next = PyFrame_GetBack(caller);
    Py_DecRef(caller);
    caller = next;
  }
  Py_DecRef(caller);
  return caller != nullptr;
}

}  // namespace opconform
