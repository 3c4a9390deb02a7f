# A kernel as this release's header made it:
# OH_KERNEL(capitalise, (char *, text), (int, count)) { OH_GRID_LOOP(i, count) text[i] -= 32; }
	.text
	.globl	capitalise
	.type	capitalise, @function
capitalise:
	pushq	%r15
	movq	%rcx, %rax
	xorl	%edx, %edx
	movq	%rcx, %r9
	pushq	%r14
	pushq	%r13
	pushq	%r12
	pushq	%rbp
	movq	%rsi, %rbp
	pushq	%rbx
	movl	(%rsi), %r10d
	movq	%rdi, %rbx
	movl	4(%rsi), %r11d
	movl	16(%rsi), %esi
	divq	%r10
	movq	%r8, -8(%rsp)
	movl	8(%rbp), %r8d
	movq	%r10, %rcx
	imull	12(%rbp), %esi
	movq	%r10, %r12
	movq	%r11, %r13
	imulq	%r11, %rcx
	imull	20(%rbp), %esi
	imulq	%r8, %rcx
	movslq	%esi, %rsi
	imulq	%rsi, %rcx
	movq	%rcx, -16(%rsp)
	movl	%edx, %edi
	xorl	%edx, %edx
	divq	%r11
.L2:
	movq	-8(%rsp), %rcx
	cmpq	%rcx, %r9
	jnb	.L12
	movl	%eax, %ecx
	movl	%edx, %r8d
	movq	(%rbx), %r15
	movslq	8(%rbx), %r14
	imulq	%r11, %rcx
	addq	%r8, %rcx
	movl	%edi, %r8d
	imulq	%r10, %rcx
	addq	%r8, %rcx
	imulq	%rsi, %rcx
.L3:
	cmpq	%r14, %rcx
	jnb	.L13
	leaq	(%rsi,%rcx), %rbp
	movq	%rcx, %r8
	cmpq	%r14, %rbp
	cmova	%r14, %rbp
.L4:
	cmpq	%rbp, %r8
	jnb	.L14
	subb	$32, (%r15,%r8)
	incq	%r8
	jmp	.L4
.L14:
	movq	-16(%rsp), %r8
	addq	%r8, %rcx
	jmp	.L3
.L13:
	incl	%edi
	cmpl	%r12d, %edi
	jb	.L7
	incl	%edx
	xorl	%edi, %edi
	cmpl	%r13d, %edx
	jb	.L7
	incl	%eax
	xorl	%edx, %edx
.L7:
	incq	%r9
	jmp	.L2
.L12:
	popq	%rbx
	popq	%rbp
	popq	%r12
	popq	%r13
	popq	%r14
	popq	%r15
	ret
	.size	capitalise, .-capitalise
	.globl	__offhost_kernel_capitalise
	.section	.rodata
	.align 16
	.type	__offhost_kernel_capitalise, @object
	.size	__offhost_kernel_capitalise, 20
__offhost_kernel_capitalise:
	.long	1
	.long	0
	.long	8
	.long	8
	.long	4
	.section	.note.GNU-stack,"",@progbits
