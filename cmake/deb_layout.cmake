# Run by cpack on the files to be packed, where Debian's names differ from the usual ones.
set(share "${CPACK_TEMPORARY_DIRECTORY}/usr/share")
file(RENAME "${share}/zsh/site-functions" "${share}/zsh/vendor-completions")
file(RENAME "${share}/doc/nestor/LICENSE" "${share}/doc/nestor/copyright")
file(CREATE_LINK copyright "${share}/doc/nestor/LICENSE" SYMBOLIC)
execute_process(COMMAND gzip -9n "${share}/man/man1/nestor.1" COMMAND_ERROR_IS_FATAL ANY)
