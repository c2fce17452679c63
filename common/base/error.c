#include "common/base/error.h"

#include "common/base/text.h"

#include <stdarg.h>
#include <stdio.h>

const char *program_name = "csamp";
void (*log_writer)(const char *line);

void error_set(struct error *error, const char *format, ...)
{
    /* The arguments may include the error's previous message. */
    struct error formatted;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(formatted.message, sizeof formatted.message, format, arguments);
    va_end(arguments);
    *error = formatted;
}

void log_message(const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    AUTO_FREE char *printable = text_escape(message);
    AUTO_FREE char *line = string_format("%s: %s\n", program_name, printable);
    if (log_writer)
        log_writer(line);
    else
        fputs(line, stderr);
}
