/* clang's own header for CUDA includes this one, which a toolkit without cuRAND lacks. */
