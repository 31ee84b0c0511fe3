//! Repeated measurements, summed up.

/// The median. Not a number if there are no values.
pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    let Some(last) = values.len().checked_sub(1) else { return f64::NAN };
    values[last / 2].midpoint(values[last.div_ceil(2)])
}

/// The median, with the lowest and the highest.
pub fn spread(values: Vec<f64>, decimals: usize) -> String {
    if let [only] = values[..] {
        return format!("{only:.decimals$}");
    }
    let [lowest, highest] = [f64::min, f64::max].map(|pick| values.iter().copied().fold(f64::NAN, pick));
    format!("{:.decimals$} ({lowest:.decimals$} to {highest:.decimals$})", median(values))
}

#[cfg(test)]
mod tests {
    use super::spread;

    #[test]
    fn a_spread_is_the_median_with_the_extremes() {
        assert_eq!(spread(vec![9.0, 1.0, 2.0], 1), "2.0 (1.0 to 9.0)");
        assert_eq!(spread(vec![4.0, 1.0, 2.0, 9.0], 0), "3 (1 to 9)");
    }
}
