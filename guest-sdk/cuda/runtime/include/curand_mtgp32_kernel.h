/* clang's own CUDA header includes this file, which a toolkit without cuRAND lacks. It is empty on purpose. */
