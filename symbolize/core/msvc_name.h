/* Undecorates the symbols of an MSVC linker map, on systems that have no MSVC demangler. */
#ifndef CSAMP_SYMBOLIZE_CORE_MSVC_NAME_H
#define CSAMP_SYMBOLIZE_CORE_MSVC_NAME_H

/* Converts the 32-bit decorations _name, _name@8 and @name@8 to name, in place. */
void undecorate_c_name(char *name);

/* Converts ?step@World@@QAEXXZ to World::step. Templates and operators are returned unchanged. The
 * caller frees the result. */
char *undecorate_msvc_name(const char *decorated);

#endif
