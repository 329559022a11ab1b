"""Tell a file's format from its first bytes, and name those that are not read."""

import re

# The opening of a text format may follow a byte-order mark, blank lines and comments.
_TEXT = rb"(?i)(\xef\xbb\xbf)?([ \t]*([#%$][^\r\n]*)?[\r\n])*[ \t]*"
_READ = {
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "Parquet": rb"PAR1(?![\t\r\n -~])",
    "Feather": rb"ARROW1\x00|FEA1(?![\t\r\n -~])",
    "NumPy": rb"\x93NUM",
    "SPSS": rb"\$FL[23]",
    "Stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "SAS": rb"\x00{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
}
_IN_PYTHON = "Convert it in Python: {}.to_csv('table.csv'{})."
_NO_INDEX = ", index=False"
_EXPORT = "Export the table as CSV from the program that made it."
_NOT_READ = {
    "an R .rds file": (
        rb"[XA]\n(\x00\x00\x00[\x02\x03]|[23]\n\d{6}\n\d{6}\n)",
        "If you trust its source, convert it in R: write.csv(readRDS('FILE'), 'table.csv').",
    ),
    "an R workspace (.RData)": (
        rb"RD[XA][23]\n[XA]\n",
        "If you trust its source, list its tables in R with print(load('FILE')), and convert one: "
        "write.csv(NAME, 'table.csv').",
    ),
    "a MATLAB .mat file": (
        rb"MATLAB \d\.\d MAT-file",
        "Convert it in MATLAB: load('FILE'), and then writetable(NAME, 'table.csv') or, for a "
        "matrix, writematrix(NAME, 'table.csv'), whose output needs --header 0.",
    ),
    "an HDF5 file, which may be NetCDF or AnnData": (
        rb"\x89HDF\r\n",
        "Open it with the library that wrote it, such as h5py, xarray or anndata, and save the "
        "table as CSV or Parquet.",
    ),
    "a NetCDF file": (
        rb"CDF[\x01\x02\x05]",
        _IN_PYTHON.format("xarray.open_dataset('FILE').to_dataframe()", ""),
    ),
    "a JCAMP-DX file": (
        _TEXT + rb"##\s*JCAMP-?DX\s*=",
        "Its lines are not rows of a table. Export the spectra as CSV from the spectrometer's "
        "program, and join them into one table with a row for each sample.",
    ),
    "a LAS well log": (
        _TEXT + rb"~V[\x00-\xff]*?[\r\n][ \t]*VERS[ \t]*\.",
        _IN_PYTHON.format("lasio.read('FILE').df()", "")
        + " That keeps the curves' names, and leaves the NULL values empty.",
    ),
    "a Weka ARFF file": (
        _TEXT + rb"@relation\s",
        "Convert it in R: write.csv(foreign::read.arff('FILE'), 'table.csv').",
    ),
    "a Matrix Market file": (
        rb"%%MatrixMarket",
        "Load it with scipy.io.mmread, and give the matrix to an estimator in Python.",
    ),
    "JSON": (
        rb"""(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"[^"\r\n]*"\s*:""",
        _IN_PYTHON.format("pandas.read_json('FILE', dtype=False)", _NO_INDEX)
        + " For one record on each line, add lines=True.",
    ),
    "XML or HTML": (rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)[\s>]", _EXPORT),
    "an SQLite database": (
        rb"SQLite format 3\x00",
        "Export one table: sqlite3 -header -csv FILE 'SELECT * FROM NAME' > table.csv",
    ),
    "an ORC file": (
        rb"(?s)ORC.{0,16}[\x00-\x08]",
        _IN_PYTHON.format("pandas.read_orc('FILE')", _NO_INDEX),
    ),
    "an Avro file": (rb"Obj\x01", _EXPORT),
    "an Arrow stream": (rb"\xff{4}[\x00-\xff]{2}\x00\x00", "Save it as Feather or Parquet."),
    "a Python pickle": (
        rb"\x80([\x02\x03]c|[\x04\x05]\x95)",
        f"Opening one can run any code. {_EXPORT}",
    ),
    "an SPSS portable file": (
        rb"(?s).{0,200}SPSS PORT FILE",
        "Save it as .sav in SPSS or PSPP.",
    ),
    "a SAS CPORT file": (
        rb"\*\*COMPRESSED\*\*",
        "Restore it with PROC CIMPORT in SAS, which gives a .sas7bdat file.",
    ),
    "a SAS catalog of formats": (rb"\x00{12}\xc2\xea\x81\x63", "Name the .sas7bdat file instead."),
    "a FITS file": (rb"SIMPLE  = ", _EXPORT),
    "a flow cytometer's FCS file": (rb"FCS[23]\.\d {4}", _EXPORT),
    "a PDF document": (rb"%PDF-\d", _EXPORT),
    "packed with bzip2, xz, Zstandard, 7-Zip, RAR or tar": (
        rb"(?s)BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|.{257}ustar[\x00 ]",
        "Unpack it first. R's .rds and .RData files may be packed so too: convert those in R.",
    ),
}
# So many bytes hold any signature, with the comments above it.
SIGNATURE_BYTES = 4096


def format_of(start: bytes) -> str:
    """The name of a format that is read, which is "text" for a file without a signature."""
    for name, signature in _READ.items():
        if re.match(signature, start):
            return name
    for name, (signature, cure) in _NOT_READ.items():
        if re.match(signature, start):
            raise ValueError(f"It is {name}, which rankfill does not read. {cure}")
    return "text"
