# Writes OUTPUT, a C file whose table NAME holds FILES (comma-separated, relative to ROOT).
# See src/base/embedded.h.
string(REPLACE "," ";" files "${FILES}")
set(arrays "")
set(rows "")
set(index 0)
foreach(path IN LISTS files)
  file(READ "${ROOT}/${path}" hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(APPEND arrays "static const unsigned char file${index}[] = {${bytes}0};\n")
  string(APPEND rows "  {\"${path}\", {(const char *)file${index}, sizeof file${index} - 1}},\n")
  math(EXPR index "${index} + 1")
endforeach()
file(WRITE "${OUTPUT}" "#include \"base/embedded.h\"\n${arrays}"
                       "const EmbeddedFile ${NAME}[] = {\n${rows}  {0, {0, 0}}};\n")
