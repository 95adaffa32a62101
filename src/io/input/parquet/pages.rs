//! Passing over pages of vectors without inflating them.

use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::Result;

/// The pages of a column in which every row has `width` values. Most writers do not say how many
/// rows a page of lists has, but here its count of values tells.
pub struct EvenPages<R> {
    pub pages: R,
    pub width: usize,
    /// The values in the pages so far.
    pub passed: usize,
}

impl<R: PageReader> Iterator for EvenPages<R> {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl<R: PageReader> PageReader for EvenPages<R> {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let page = self.pages.get_next_page()?;
        let values = page.as_ref().filter(|page| page.is_data_page()).map(Page::num_values);
        self.passed += values.unwrap_or(0) as usize;
        Ok(page)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        let ends_row = |values: &usize| values.is_multiple_of(self.width);
        Ok(self.pages.peek_next_page()?.map(|page| {
            let whole = page.num_levels.filter(|values| ends_row(values) && ends_row(&self.passed));
            PageMetadata { num_rows: whole.map(|values| values / self.width), ..page }
        }))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.passed += self.pages.peek_next_page()?.and_then(|page| page.num_levels).unwrap_or(0);
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        Ok(self.passed.is_multiple_of(self.width))
    }
}
