//! Declares the structs that hold attributes, so that later releases can add fields or store them otherwise.

use std::borrow::Borrow;

/// A struct whose fields only this crate sees. Each line names a field, which is also its getter, and the method that
/// replaces it. The getter copies the field, or with `=> View` lends it as that type.
macro_rules! record {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident {
            $($(#[$doc:meta])* $field:ident, $with:ident: $stored:ty $(=> $view:ty)?;)*
        }
    ) => {
        $(#[$attribute])*
        pub struct $name {
            $(pub(crate) $field: $stored,)*
        }

        impl $name {
            $(record!(@methods $(#[$doc])* $field, $with: $stored $(=> $view)?);)*
        }
    };
    (@methods $(#[$doc:meta])* $field:ident, $with:ident: $stored:ty) => {
        $(#[$doc])*
        #[inline]
        pub fn $field(&self) -> $stored {
            self.$field
        }

        record!(@setter $field, $with: $stored);
    };
    (@methods $(#[$doc:meta])* $field:ident, $with:ident: $stored:ty => $view:ty) => {
        $(#[$doc])*
        #[inline]
        pub fn $field(&self) -> $view {
            $crate::record::Lend::lend(&self.$field)
        }

        record!(@setter $field, $with: impl Into<$stored>);
    };
    (@setter $field:ident, $with:ident: $given:ty) => {
        #[doc = concat!("Replaces [`", stringify!($field), "`](Self::", stringify!($field), ").")]
        #[must_use]
        #[inline]
        pub fn $with(mut self, $field: $given) -> Self {
            self.$field = $field.into();
            self
        }
    };
}

pub(crate) use record;

/// How a reference to a field becomes what its getter gives.
pub(crate) trait Lend<View> {
    fn lend(self) -> View;
}

impl<'a, T: Borrow<U>, U: ?Sized> Lend<&'a U> for &'a T {
    fn lend(self) -> &'a U {
        self.borrow()
    }
}

impl<'a, T: Borrow<U>, U: ?Sized> Lend<Option<&'a U>> for &'a Option<T> {
    fn lend(self) -> Option<&'a U> {
        self.as_ref().map(T::borrow)
    }
}
