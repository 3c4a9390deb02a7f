//! The `Mappable` derive macro. Use it through `offhost-guest`.

use proc_macro::TokenStream;
use quote::{ToTokens, quote};
use syn::{Attribute, Data, DeriveInput, Error, parse_quote};

/// Lets a `#[repr(C)]` struct be mapped, together with the data that its `Array` fields point to.
#[proc_macro_derive(Mappable)]
pub fn derive_mappable(input: TokenStream) -> TokenStream {
    expand(syn::parse_macro_input!(input)).unwrap_or_else(|error| error.into_compile_error().into())
}

/// Expands to this file's text. A crate of procedural macros cannot export a constant.
#[cfg(feature = "sources")]
#[proc_macro]
pub fn source(_: TokenStream) -> TokenStream {
    include_str!("lib.rs").to_token_stream().into()
}

fn expand(mut input: DeriveInput) -> syn::Result<TokenStream> {
    let name = &input.ident;
    let Data::Struct(data) = &input.data else {
        return Err(Error::new(name.span(), "only a struct can be mapped"));
    };
    if !input.attrs.iter().any(fixes_layout) {
        return Err(Error::new(name.span(), "add #[repr(C)], so that kernels see the same layout"));
    }
    for parameter in input.generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::offhost_guest::Mappable));
    }
    let (generics, arguments, conditions) = input.generics.split_for_impl();
    let types = data.fields.iter().map(|field| &field.ty);
    let members = data.fields.members();
    let names = data.fields.members().map(|member| member.to_token_stream().to_string());
    // This is sound because the struct consists only of its fields and padding, and every field is
    // visited.
    Ok(quote! {
        unsafe impl #generics ::offhost_guest::Mappable for #name #arguments #conditions {
            const IS_PLAIN: bool = true #(&& <#types as ::offhost_guest::Mappable>::IS_PLAIN)*;

            fn visit(&self, visitor: &mut ::offhost_guest::Visitor<'_>) {
                #(visitor.field(#names, &self.#members);)*
            }
        }
    }
    .into())
}

fn fixes_layout(attribute: &Attribute) -> bool {
    let list = attribute.meta.require_list().ok().filter(|list| list.path.is_ident("repr"));
    let mut words = list.into_iter().flat_map(|list| list.tokens.clone());
    words.any(|word| matches!(word.to_string().as_str(), "C" | "transparent"))
}
