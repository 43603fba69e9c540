# The linker keeps one copy of an inline function. A copy built with AVX-512 would crash other processors, so these
# objects may export their table and no code.
execute_process(COMMAND ${NM} --demangle --defined-only --extern-only ${OBJECTS} OUTPUT_VARIABLE symbols
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [TW] [^\n]+" functions "${symbols}")
if(functions OR NOT symbols MATCHES "kPortable")
  message(FATAL_ERROR "expected tables alone, found:\n${symbols}")
endif()
