/* Compatibility layer over libdwarf's dated releases (up to 20210528) and numbered releases (0.x
 * and 2.x). */
#ifndef CSAMP_COMMON_ELF_LIBDWARF_API_H
#define CSAMP_COMMON_ELF_LIBDWARF_API_H

#if __has_include(<libdwarf.h>)
#include <dwarf.h>
#include <libdwarf.h>
#else
#include <libdwarf/dwarf.h>
#include <libdwarf/libdwarf.h>
#endif

#ifdef DW_LIBDWARF_VERSION_MAJOR

typedef Dwarf_Obj_Access_Interface_a object_interface;
typedef Dwarf_Obj_Access_Methods_a object_methods;
typedef Dwarf_Obj_Access_Section_a object_section;
typedef Dwarf_Small object_byte_order;
#if DW_LIBDWARF_VERSION_MAJOR > 0 || DW_LIBDWARF_VERSION_MINOR >= 8
typedef Dwarf_Unsigned object_section_index;
#else
typedef Dwarf_Half object_section_index;
#endif

#define OBJECT_BIG_ENDIAN DW_END_big
#define OBJECT_LITTLE_ENDIAN DW_END_little
#define OBJECT_METHOD(name) om_##name
#define OBJECT_FILE_SIZE_METHOD(function) .om_get_filesize = (function)
#define OBJECT_SECTION_FIELD(name) as_##name
#define dwarf_finish_object(debug) dwarf_object_finish(debug)

typedef Dwarf_Unsigned frame_number;
typedef Dwarf_Block frame_block;
#define FRAME_RULE_OFFSET(rule) (rule)->dw_offset
#define FRAME_RULE_EXPRESSION(rule) (rule)->dw_block.bl_data
#define FRAME_RULE_EXPRESSION_SIZE(rule) (rule)->dw_block.bl_len

#else

typedef Dwarf_Obj_Access_Interface object_interface;
typedef Dwarf_Obj_Access_Methods object_methods;
typedef Dwarf_Obj_Access_Section object_section;
typedef Dwarf_Endianness object_byte_order;
typedef Dwarf_Half object_section_index;

#define OBJECT_BIG_ENDIAN DW_OBJECT_MSB
#define OBJECT_LITTLE_ENDIAN DW_OBJECT_LSB
#define OBJECT_METHOD(name) name
#define OBJECT_FILE_SIZE_METHOD(function)
#define OBJECT_SECTION_FIELD(name) name
#define dwarf_finish_object(debug) dwarf_object_finish(debug, nullptr)

typedef Dwarf_Signed frame_number;
typedef Dwarf_Ptr frame_block;
#define FRAME_RULE_OFFSET(rule) (rule)->dw_offset_or_block_len
#define FRAME_RULE_EXPRESSION(rule) (rule)->dw_block_ptr
#define FRAME_RULE_EXPRESSION_SIZE(rule) (rule)->dw_offset_or_block_len

#endif

#endif
