import pytest

from pm25grid.downloads.checks import expect
from pm25grid.errors import DownloadError


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [
        ("zip", "formats/dem/*.zip"),
        ("hdf4", "formats/modis/MOD13A3*"),
        ("hdf5", "formats/night_lights/*.h5"),
        ("netcdf", "formats/era5/newcds_germany_wind.nc"),
        ("tiff", "formats/night_lights/*.tif"),
        ("rdata", "gb/openair-rdata/**/HORS_2020.RData"),
        ("json", "formats/os_open_roads/*.geojson"),
    ],
)
def test_real_files_pass_whole_and_fail_cut(real_data, tmp_path, kind, pattern):
    whole = next(real_data.glob(pattern))
    expect(kind)(whole)
    (tmp_path / "cut").write_bytes(whole.read_bytes()[: whole.stat().st_size * 9 // 10])
    with pytest.raises(DownloadError, match="cut short"):
        expect(kind)(tmp_path / "cut")


def test_an_error_sent_as_json_is_refused(tmp_path):
    (tmp_path / "reply").write_text('{"error": {"code": 400, "message": "Invalid URL"}}')
    with pytest.raises(DownloadError, match="Invalid URL"):
        expect("json")(tmp_path / "reply")
