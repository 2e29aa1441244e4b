find_package(SQLite3 REQUIRED)
find_package(ZLIB REQUIRED)
find_program(PROTOC_C protoc-c REQUIRED)
find_library(PROTOBUF_C_LIBRARY NAMES libprotobuf-c.a protobuf-c REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR})
kerntap_layer(export kerntap_output SQLite::SQLite3 ZLIB::ZLIB ${PROTOBUF_C_LIBRARY} ${CMAKE_DL_LIBS})
target_include_directories(kerntap_export SYSTEM PRIVATE ${generated})
target_compile_definitions(kerntap_export PRIVATE FETCHED_DUCKDB="${KERNTAP_FETCHED}/duckdb")

foreach(name perfetto pprof)
  add_custom_command(
    OUTPUT ${name}.pb-c.c ${name}.pb-c.h
    COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --c_out=${generated} ${name}.proto
    DEPENDS ${name}.proto)
  target_sources(kerntap_export PRIVATE ${generated}/${name}.pb-c.c ${generated}/${name}.pb-c.h)
endforeach()
